"""Matching images to masks by name, never by position."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from mmcos.errors import MmcosError, name_some
from mmcos.folders.content import holds_masks
from mmcos.folders.walking import list_images
from mmcos.imaging.decoding import IMAGE_SUFFIXES, JPEG_SUFFIXES, read_header
from mmcos.imaging.masks import UNLABELLED, read_mask, read_scribble

_MASK_WORD = re.compile(
    r'[_\-. ](masks?|gt|label|seg|segmentation)(?P<number>[_\-]\d+)?$|(?<![^/])(mask|gt|label)[_\-]', re.I
)
_IMAGE_WORD = re.compile(r'[_\-. ](image|img)$|(?<![^/])(image|img)[_\-]', re.I)
_LAST_WORD = re.compile(r'(?<=[^/])[_\-. ]\d*[a-z][a-z\d]*$', re.I)

# Files by their path below a folder, without the extension.
Index = dict[str, list[Path]]


@dataclass(frozen=True)
class Pair:
    name: str  # unique in its set; holds '/' where the set has subfolders
    image: Path
    masks: tuple[Path, ...]  # several are joined, and none means that there is no object
    clean: Path | None = None


Sets = dict[str, list[Pair]]


@dataclass
class Pairing:
    pairs: list[Pair] = field(default_factory=list)
    orphans: list[Path] = field(default_factory=list)  # images with no mask
    spare_masks: list[Path] = field(default_factory=list)
    unchecked: list[Pair] = field(default_factory=list)  # kept out of a test set, as a model drew their masks


def all_pairs(sets: Sets) -> list[Pair]:
    return [pair for pairs in sets.values() for pair in pairs]


def read_truth(pair: Pair, scribble: bool = False, thorough: bool = False) -> np.ndarray:
    """HxW in the image's upright frame: boolean, or for a scribble uint8 0, 1 and 255 (unlabelled)."""
    if not pair.masks:
        return np.zeros(read_header(pair.image).size, np.uint8 if scribble else bool)
    if not scribble:
        return np.logical_or.reduce([read_mask(path, pair.image, thorough) for path in pair.masks])
    labels, *others = (read_scribble(path, pair.image) for path in pair.masks)
    for other in others:
        labels = np.where((labels == UNLABELLED) | (other == 1), other, labels)
    return labels


def pair_folders(
    image_dir: str | Path, mask_dir: str | Path, clean_dir: str | Path | None = None, recursive: bool = False
) -> Pairing:
    """Pair `x.jpg` with `x.png`, `x_mask.png` and the like. The two folders may be the same."""

    def listed(folder: str | Path) -> Index:
        return index(Path(folder), list_images(folder, recursive))

    images, masks = listed(image_dir), listed(mask_dir)
    if os.path.samefile(image_dir, mask_dir):
        images, masks = separate(images)
    return pair_files(images, masks, None if clean_dir is None else listed(clean_dir))


def index(folder: Path, files: Iterable[Path]) -> Index:
    found, depth = defaultdict(list), len(folder.parts)
    for path in files:
        # macOS and Linux spell an accented letter with different code points.
        found[unicodedata.normalize('NFC', '/'.join((*path.parts[depth:-1], path.stem)))].append(path)
    # A camera's raw file beside its JPEG is the same photo.
    return {
        name: [path for path in paths if path.suffix.lower() in IMAGE_SUFFIXES] or paths
        for name, paths in found.items()
    }


def pair_files(images: Index, masks: Index, clean: Index | None = None) -> Pairing:
    if twins := [paths for paths in images.values() if len(paths) > 1]:
        raise MmcosError(f'{name_some(twins[0])} share one name; keep one, or call a mask NAME_mask')
    matched = _without_doubt(images, match(images, masks), 'mask')
    used = {path for paths in matched.values() for path in paths}
    pairing = Pairing(
        [Pair(name, images[name][0], tuple(paths)) for name, paths in matched.items()],
        [paths[0] for name, paths in images.items() if name not in matched],
        [path for paths in masks.values() for path in paths if path not in used],
    )
    if clean is not None:
        targets = _without_doubt(images, match(images, clean), 'clean image')
        if missing := [pair.image for pair in pairing.pairs if pair.name not in targets]:
            raise MmcosError(f'there is no clean image for {name_some(missing)}')
        pairing.pairs = [replace(pair, clean=targets[pair.name][0]) for pair in pairing.pairs]
    return pairing


def match(images: Index, partners: Index) -> Index:
    """The partners of each image that has any."""
    loose: Index = defaultdict(list)
    for name, paths in partners.items():
        if name not in images:
            for key in {name.casefold(), _bare(name)}:
                loose[key] += paths
    found = {
        name: partners.get(name, []) + loose.get(name.casefold(), [])
        or loose.get(_IMAGE_WORD.sub('', name, count=1).casefold(), [])
        for name in images
    }
    if not any(found.values()):
        # Each side may end all its names in a word of its own: `21_training` and `21_manual1`.
        stems = _without_shared_ending(partners)
        found = {name: stems.get(name, []) for name in images}
        if not any(found.values()):
            found = {name: stems.get(stem, []) for name, stem in zip(images, _without_shared_ending(images))}
    return {name: paths for name, paths in found.items() if paths}


def separate(files: Index) -> tuple[Index, Index]:
    """The images and the masks of one folder. Names suggest which files are masks, and content decides."""
    kinds: dict[str, list[Path]] = defaultdict(list)
    for name, paths in files.items():
        if _bare(name) != name.casefold():
            kinds['marked'] += paths
        elif len(paths) > 1:
            for path in paths:
                kinds[path.suffix.lower()].append(path)
        elif (word := _LAST_WORD.search(name)) and name[: word.start()] in files:
            kinds['word' + word[0]] += paths
    is_mask = {
        path
        for kind, paths in kinds.items()
        if kind not in JPEG_SUFFIXES and holds_masks(paths, if_unreadable=kind in ('marked', '.png'))
        for path in paths
    }
    images, masks = (
        {
            name: kept
            for name, paths in files.items()
            if (kept := [p for p in paths if (p in is_mask) == side])
        }
        for side in (False, True)
    )
    return images, masks


def _bare(name: str) -> str:
    """A mask's name without its marks: `x_mask`, `x_mask_1` and `x.jpg` (from `x.jpg.png`) give `x`."""
    name = _MASK_WORD.sub('', name, count=1)
    stem, suffix = os.path.splitext(name)
    return (stem if suffix.lower() in IMAGE_SUFFIXES else name).casefold()


def _without_shared_ending(files: Index) -> Index:
    endings = {word[0] if (word := _LAST_WORD.search(name)) else '' for name in files}
    if len(files) < 2 or len(endings) > 1 or not (ending := endings.pop()):
        return files
    return _without_shared_ending({name.removesuffix(ending): paths for name, paths in files.items()})


def _without_doubt(images: Index, matched: Index, kind: str) -> Index:
    owners: dict[Path, str] = {}
    for name, paths in matched.items():
        # Only numbered masks are parts of one truth. `x.png` beside `x_mask.png` are two versions of it.
        if len(paths) > 1 and sum(not _is_numbered(path) for path in paths) > 1:
            raise MmcosError(f'{images[name][0]} has more than one {kind}: {name_some(paths)}; keep one')
        for path in paths:
            if owners.setdefault(path, name) != name:
                raise MmcosError(
                    f'{path} could be the {kind} of {images[owners[path]][0]} or of {images[name][0]}'
                )
    return matched


def _is_numbered(mask: Path) -> bool:
    return bool((word := _MASK_WORD.search(mask.stem)) and word['number'])
