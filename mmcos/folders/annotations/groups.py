"""Which images show the same thing, and so must share a split."""

import re
from collections.abc import Hashable, Sequence
from pathlib import Path

import numpy as np

from mmcos.errors import MmcosError, name_some
from mmcos.folders.copies import linked_groups

# Roboflow names each augmented copy of a photo NAME.rf.HASH.
_ROBOFLOW = re.compile(r'(.+)\.rf\.[0-9a-zA-Z]{16,}')


def named_groups(paths: Sequence[Path], pattern: str) -> list[Hashable]:
    """What `pattern` finds in each file's name, or in its whole path if the pattern holds a slash."""
    try:
        found = [re.search(pattern, path.as_posix() if '/' in pattern else path.stem) for path in paths]
    except re.error as error:
        raise MmcosError(f'--group {pattern} is not a regular expression: {error}') from error
    if missed := [path.name for path, match in zip(paths, found) if not (match and match[0])]:
        raise MmcosError(f'--group {pattern} finds nothing in {name_some(missed)}')
    return [match.groups() or match[0] for match in found if match]


def augmented_groups(paths: Sequence[Path]) -> list[Hashable]:
    return [match[1] if (match := _ROBOFLOW.fullmatch(path.stem)) else path for path in paths]


def join_groups(*groupings: Sequence[Hashable]) -> list[int]:
    """A number for each image, shared by all that any chain of the groupings ties to it."""
    indices = np.arange(len(groupings[0]))

    def partners(grouping: Sequence[Hashable]) -> np.ndarray:
        last = dict(zip(grouping, indices))
        return np.array([last[key] for key in grouping], int)

    return linked_groups(len(indices), ((indices, partners(grouping)) for grouping in groupings)).tolist()
