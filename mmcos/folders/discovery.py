"""Walking a download to find its folders of images and masks, and the split that each belongs to."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from mmcos.errors import MmcosError, name_some
from mmcos.folders.pairing import is_hidden, list_images

IMAGE_FOLDER = re.compile(r'(duts-t[re]-|jpeg)?(images?|imgs?)|photos|img_dir|original|frames|degraded', re.I)
MASK_FOLDER = re.compile(
    r'(duts-t[re]-)?masks?|gts?|gt_object|ground[ _-]?truths?|labels?|annotations?|ann_dir', re.I
)
SCRIBBLE_FOLDER = re.compile('scribbles?', re.I)
CLEAN_FOLDER = re.compile('clean', re.I)
_SET = '([ _-]?(data)?(set)?)'
_SPLITS = {
    'train': re.compile(f'train(ing|val)?{_SET}|duts-tr', re.I),
    'test': re.compile(f'test(ing)?{_SET}|duts-te', re.I),
    'val': re.compile(f'val(id|idation)?{_SET}', re.I),
}
_MAX_DEPTH = 4


@dataclass(frozen=True)
class Source:
    """Folders that pair with each other."""

    parts: tuple[str, ...]  # the names that lead from the root to the set
    split: str | None  # 'train', 'test' or 'val'
    images: Path
    masks: Path
    clean: Path | None = None
    shares_masks: bool = False  # one mask folder serves every split, as in CAMO


def split_of(*names: str) -> str | None:
    """The split that a path's folder names state. Anything below a test folder is test data."""
    found = [split for name in names for split, pattern in _SPLITS.items() if pattern.fullmatch(name)]
    return 'test' if 'test' in found else found[-1] if found else None


def lies_in_test_split(root: Path) -> bool:
    root = Path(os.path.abspath(root))
    if split_of(root.name) == 'test':
        return True
    # A parent that is merely called `test` may be a scratch folder, unless a training split is beside it.
    return any(
        split_of(parent.name) == 'test'
        and (
            parent.name.lower() not in ('test', 'testing')
            or any(split_of(sibling.name) == 'train' for sibling in subfolders(parent.parent))
        )
        for parent in root.parents[:2]
    )


def discover(root: Path, mask_folder: re.Pattern[str] = MASK_FOLDER) -> list[Source]:
    """Every image folder with a mask folder beside it."""
    return list(_paired(root, (), mask_folder)) if root.is_dir() else []


def discover_mixed(root: Path, parts: tuple[str, ...] = ()) -> list[Source]:
    """Every folder that holds pictures, as one where images and masks may lie together."""
    if not root.is_dir():
        return []
    found = [Source(parts, split_of(*parts), root, root)] if list_images(root) else []
    if len(parts) < _MAX_DEPTH:
        for child in subfolders(root):
            found += discover_mixed(child, (*parts, child.name))
    return found


def _paired(folder: Path, parts: tuple[str, ...], mask_folder: re.Pattern[str]) -> Iterator[Source]:
    children = subfolders(folder)
    images, masks = _pick(children, IMAGE_FOLDER), _pick(children, mask_folder)
    if images and masks:
        clean = _pick(children, CLEAN_FOLDER)
        divisions = [child for child in subfolders(images) if split_of(child.name)]
        for division in divisions:
            own = _same_split(masks, division)
            own_clean = clean and (_same_split(clean, division) or clean)
            names = (*parts, division.name)
            yield Source(names, split_of(*names), division, own or masks, own_clean, own is None)
        if not divisions:
            yield Source(parts, split_of(*parts), images, masks, clean)
        children = [child for child in children if split_of(child.name)]
    if len(parts) < _MAX_DEPTH:
        for child in children:
            yield from _paired(child, (*parts, child.name), mask_folder)


def subfolders(folder: Path) -> list[Path]:
    names = [entry.name for entry in os.scandir(folder) if entry.is_dir() and not is_hidden(entry.name)]
    return [folder / name for name in sorted(names) if name != 'work_dirs']  # our own pictures are not data


def _pick(folders: list[Path], pattern: re.Pattern[str]) -> Path | None:
    found = [folder for folder in folders if pattern.fullmatch(folder.name)]
    if len(found) > 1:  # `annotations` or `labels` often holds only text
        found = [folder for folder in found if list_images(folder, recursive=True)]
    if len(found) > 1:
        raise MmcosError(f'cannot choose between {name_some(found)}; rename all but one')
    return found[0] if found else None


def _same_split(folder: Path, division: Path) -> Path | None:
    return next((sub for sub in subfolders(folder) if split_of(sub.name) == split_of(division.name)), None)
