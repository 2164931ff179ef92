"""The one walk over a user's folders."""

import os
from collections.abc import Iterator
from pathlib import Path

from mmcos.errors import MmcosError
from mmcos.folders.record import recorded_results
from mmcos.imaging.decoding import IMAGE_SUFFIXES, UNREADABLE_SUFFIXES

_SYSTEM_NAMES = ('__MACOSX', '@eaDir', '$RECYCLE.BIN', 'System Volume Information', 'lost+found')


def is_hidden(name: str) -> bool:
    return name.startswith('.') or name in _SYSTEM_NAMES


def walk(root: Path, above: tuple[Path, ...] = ()) -> Iterator[tuple[Path, list[Path], list[Path]]]:
    """Each folder from the top down, with its subfolders and its files, sorted and without hidden ones.

    As with `os.walk`, a subfolder that the caller removes from the list is not entered.
    """
    if not root.is_dir():
        raise MmcosError(f'{root} is not a folder')
    above = (*above, root.resolve())
    folders, files = [], []
    for entry in sorted(os.scandir(root), key=lambda entry: entry.name):
        if not is_hidden(entry.name):
            if not entry.is_dir():
                files.append(root / entry.name)
            elif (root / entry.name).resolve() not in above:  # a link may lead back up
                folders.append(root / entry.name)
    yield root, folders, files
    for folder in folders:
        yield from walk(folder, above)


def is_picture(path: Path) -> bool:
    """Pictures that mmcos cannot read count too, so that they are named in an error and never vanish."""
    return path.suffix.lower() in IMAGE_SUFFIXES or path.suffix.lower() in UNREADABLE_SUFFIXES


def list_images(folder: str | Path, recursive: bool = False) -> list[Path]:
    levels = walk(Path(folder))
    files = (path for _, _, files in (levels if recursive else [next(levels)]) for path in files)
    return sorted(path for path in files if path.suffix.lower() in IMAGE_SUFFIXES)


def data_files(root: Path) -> list[Path]:
    """Every file below a folder, without what mmcos wrote there: its own pictures are not data."""
    found: list[Path] = []
    results: set[Path] = set()
    for folder, subfolders, files in walk(root):
        subfolders[:] = [path for path in subfolders if path.name != 'work_dirs']
        results |= recorded_results(folder)
        found += [path for path in files if path not in results] if results else files
    return found
