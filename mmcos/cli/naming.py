"""Arguments of the form `[NAME=]PATH`."""

import os
from collections.abc import Callable
from pathlib import Path

from mmcos.errors import MmcosError


def name_paths(arguments: list[str], default_name: Callable[[Path], str]) -> dict[str, Path]:
    """One path for each name. `default_name` is given the absolute path of an argument that has no name."""
    groups = group_paths(arguments, default_name)
    for name, paths in groups.items():
        if len(paths) > 1:
            raise _clash(name, *paths[:2])
    return {name: paths[0] for name, paths in groups.items()}


def group_paths(arguments: list[str], default_name: Callable[[Path], str]) -> dict[str, list[Path]]:
    """As `name_paths`, but a name that the user writes several times gathers its paths."""
    groups: dict[str, list[Path]] = {}
    guessed = set()
    for argument in arguments:
        name, _, text = argument.partition('=')
        # A path may have `=` in its own name, as in `lr=1e-4`.
        if not (name and text) or os.path.exists(argument):
            name, text = default_name(Path(os.path.abspath(argument))), argument
            guessed.add(name)
        path = Path(os.path.expanduser(text))
        if name in groups and name in guessed:
            raise _clash(name, groups[name][0], path)
        groups.setdefault(name, []).append(path)
    return groups


def _clash(name: str, first: Path, second: Path) -> MmcosError:
    return MmcosError(f'{first} and {second} are both called {name!r}; name each one, as NAME=PATH.')
