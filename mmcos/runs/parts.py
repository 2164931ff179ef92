"""The parts that a config names: importing a user's own, and finding one by what it is."""

import importlib
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from mmcos.errors import MmcosError, config_errors

if TYPE_CHECKING:
    from mmengine.config import Config, ConfigDict

Kind = str | type  # a class, or the name that it is registered under


def typed_parts(config: object) -> Iterator['ConfigDict']:
    """Every dict with a `type`, at any depth."""
    if hasattr(config, 'items'):
        if isinstance(config, Mapping) and 'type' in config:
            yield config
        config = [value for _, value in config.items()]
    if isinstance(config, list | tuple):
        for value in config:
            yield from typed_parts(value)


def parts_of(config: object, *kinds: Kind) -> list['ConfigDict']:
    return [part for part in typed_parts(config) if is_a(part, *kinds)]


def is_a(part: Mapping[str, object], *kinds: Kind) -> bool:
    """Whether a part builds one of these classes, or a subclass. It imports nothing, so it is safe on any config."""
    own = _registered(part['type'])
    return any(
        own == kind or isinstance(own, type) and isinstance(kind, type) and issubclass(own, kind)
        for kind in map(_registered, kinds)
    )


def _registered(name: object) -> object:
    """The class of this name, or else the name. Until its module is imported, a class has no subclass either."""
    registries = sys.modules.get('mmseg.registry')
    if registries is None or not isinstance(name, str):
        return name
    scope, _, bare = name.rpartition('.')
    for own in (registries.TRANSFORMS, registries.DATASETS, registries.MODELS, registries.HOOKS):
        for registry in (own.root.children.get(scope or 'mmseg'), own.root):
            if registry is not None and bare in registry.module_dict:
                return registry.module_dict[bare]
    return name


def find_modules_in(folder: Path) -> None:
    """Last on the path, so that they hide no package, and for good, as a loader's workers import them too."""
    if (name := str(folder.absolute())) not in sys.path:
        sys.path.append(name)


def import_modules(names: Iterable[str]) -> None:
    """Each is a module's name, which is also looked for in the current folder, or a `.py` file.

    Only the user names them, and never a checkpoint.
    """
    for name in names:
        is_file = name.endswith('.py')
        if is_file and not Path(name).is_file():
            raise MmcosError(f'There is no file {name} to import.')
        find_modules_in(Path(name).parent if is_file else Path())
        importlib.invalidate_caches()
        with config_errors(f'the module {name}'):
            importlib.import_module(Path(name).stem if is_file else name)


def import_own_parts(config: 'Config | ConfigDict') -> None:
    """The user's `custom_imports`. Ours load torch, which can wait until the data has been checked."""
    names = (config.get('custom_imports') or {}).get('imports') or ()
    import_modules(
        name for name in ([names] if isinstance(names, str) else names) if name != 'mmcos.register'
    )
