"""Importing a user's own heads, losses and transforms. Only the user names them, and never a checkpoint."""

import importlib
import sys
from collections.abc import Iterable
from pathlib import Path

from mmcos.errors import MmcosError, config_errors


def find_modules_in(folder: Path) -> None:
    """Last on the path, so that they hide no package, and for good, as a loader's workers import them too."""
    if (name := str(folder.absolute())) not in sys.path:
        sys.path.append(name)


def import_modules(names: Iterable[str]) -> None:
    """Each is a module's name, which is also looked for in the current folder, or a `.py` file."""
    for name in names:
        is_file = name.endswith('.py')
        if is_file and not Path(name).is_file():
            raise MmcosError(f'There is no file {name} to import.')
        find_modules_in(Path(name).parent if is_file else Path())
        importlib.invalidate_caches()
        with config_errors(f'the module {name}'):
            importlib.import_module(Path(name).stem if is_file else name)
