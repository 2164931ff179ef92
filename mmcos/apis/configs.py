"""Finding and copying the packaged configs."""

import difflib
from pathlib import Path

from mmcos.errors import MmcosError
from mmcos.files import CONFIG_FOLDER


def packaged_configs() -> dict[str, Path]:
    return {path.stem: path for path in sorted(CONFIG_FOLDER.glob('[!_]*/*.py'))}


def find_config(config: str | Path) -> Path:
    """A config file, or a packaged config by its name."""
    if Path(config).is_file():
        return Path(config)
    known = packaged_configs()
    name = str(config).removesuffix('.py')
    if known.get(Path(name).name) == CONFIG_FOLDER / f'{name}.py':
        name = Path(name).name
    if name not in known:
        close = difflib.get_close_matches(Path(name).name, known, n=1)
        hint = f'Did you mean {close[0]}?' if close else '`mmcos configs` lists them.'
        raise MmcosError(f'{config} is neither a file nor a packaged config. {hint}')
    return known[name]


def copy_config(config: str, destination: Path) -> Path:
    """Write a config with its bases filled in, so that it stands alone."""
    from mmengine.config import Config

    source = find_config(config)
    path = destination if destination.suffix == '.py' else destination / source.name
    if path.exists():
        raise MmcosError(f'{path} exists; choose another name.')
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(Config.fromfile(source, import_custom_modules=False).pretty_text, encoding='utf-8')
    return path
