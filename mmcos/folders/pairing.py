"""Matching images to masks by name, never by position."""

import os
import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path

from mmcos.errors import MmcosError, name_some
from mmcos.imaging.decoding import IMAGE_SUFFIXES, JPEG_SUFFIXES

_MASK_WORD = re.compile(r'[_\-. ](masks?|gt|label|seg|segmentation)$|(?<![^/])(mask|gt|label)[_\-]', re.I)
_IMAGE_WORD = re.compile(r'[_\-. ](image|img)$|(?<![^/])(image|img)[_\-]', re.I)
_SYSTEM_NAMES = ('__MACOSX', '@eaDir', '$RECYCLE.BIN', 'System Volume Information', 'lost+found')

# Files by their path below the folder, without the extension.
_Index = dict[str, list[Path]]


@dataclass(frozen=True)
class Pair:
    name: str  # unique in its set; holds '/' where the set has subfolders
    image: Path
    mask: Path
    clean: Path | None = None


@dataclass
class Pairing:
    pairs: list[Pair] = field(default_factory=list)
    orphans: list[Path] = field(default_factory=list)  # images with no mask
    spare_masks: list[Path] = field(default_factory=list)


def is_hidden(name: str) -> bool:
    return name.startswith('.') or name in _SYSTEM_NAMES


def list_images(folder: str | Path, recursive: bool = False) -> list[Path]:
    """The image files in a folder, sorted, without hidden and system files."""
    return [path for _, path in _walk(Path(folder), recursive)]


def pair_folders(
    image_dir: str | Path, mask_dir: str | Path, clean_dir: str | Path | None = None, recursive: bool = False
) -> Pairing:
    """Pair `x.jpg` with `x.png`, `x_mask.png` and the like. The two folders may be the same."""
    image_dir, mask_dir = Path(image_dir), Path(mask_dir)
    images = _index(image_dir, recursive)
    if mask_dir.is_dir() and image_dir.samefile(mask_dir):
        images, masks = _separate(images)
    else:
        masks = _index(mask_dir, recursive)
    matched = _match(images, masks, 'mask')
    used = set(matched.values())
    pairing = Pairing(
        [Pair(name, paths[0], matched[name]) for name, paths in images.items() if name in matched],
        [paths[0] for name, paths in images.items() if name not in matched],
        [path for paths in masks.values() for path in paths if path not in used],
    )
    if clean_dir is not None:
        clean = _match(images, _index(Path(clean_dir), recursive), 'clean image')
        if missing := [pair.image for pair in pairing.pairs if pair.name not in clean]:
            raise MmcosError(f'{clean_dir} has no clean image for {name_some(missing)}')
        pairing.pairs = [replace(pair, clean=clean[pair.name]) for pair in pairing.pairs]
    return pairing


def _walk(folder: Path, recursive: bool, above: tuple[Path, ...] = ()) -> list[tuple[str, Path]]:
    if not folder.is_dir():
        raise MmcosError(f'{folder} is not a folder')
    above = (*above, folder.resolve())
    found = []
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        stem, suffix = os.path.splitext(entry.name)
        if is_hidden(entry.name):
            continue
        path = folder / entry.name
        if not entry.is_dir():
            if suffix.lower() in IMAGE_SUFFIXES:
                found.append((stem, path))
        elif recursive and path.resolve() not in above:  # a link may lead back up
            found += [(f'{entry.name}/{name}', file) for name, file in _walk(path, True, above)]
    return found


def _index(folder: Path, recursive: bool) -> _Index:
    index = defaultdict(list)
    for name, path in _walk(folder, recursive):
        # macOS and Linux spell an accented letter with different code points.
        index[unicodedata.normalize('NFC', name)].append(path)
    return dict(index)


def _bare(name: str) -> str:
    """A mask's name without its marks: `x_mask` and `x.jpg` (from `x.jpg.png`) give `x`."""
    name = _MASK_WORD.sub('', name, count=1)
    stem, suffix = os.path.splitext(name)
    return (stem if suffix.lower() in IMAGE_SUFFIXES else name).casefold()


def _separate(files: _Index) -> tuple[_Index, _Index]:
    """Tell images from masks in one folder: by a mask's name, or as the other file beside a JPEG."""
    images, masks = {}, {}
    for name, paths in files.items():
        photos = [path for path in paths if path.suffix.lower() in JPEG_SUFFIXES]
        if len(paths) == 2 and len(photos) == 1:
            images[name], masks[name] = photos, [path for path in paths if path not in photos]
        elif _bare(name) != name.casefold():
            masks[name] = paths
        else:
            images[name] = paths
    return images, masks


def _match(images: _Index, partners: _Index, kind: str) -> dict[str, Path]:
    loose: _Index = defaultdict(list)
    for name, paths in partners.items():
        if name not in images:
            for key in {name.casefold(), _bare(name)}:
                loose[key] += paths
    matched: dict[str, Path] = {}
    owners: dict[Path, Path] = {}
    for name, paths in images.items():
        if len(paths) > 1:
            raise MmcosError(f'{name_some(paths)} share one name; keep one, or call a mask NAME_mask')
        found = partners.get(name, []) + loose.get(name.casefold(), [])
        found = found or loose.get(_IMAGE_WORD.sub('', name, count=1).casefold(), [])
        if len(found) > 1:
            raise MmcosError(f'{paths[0]} has more than one {kind}: {name_some(found)}; keep one')
        if found:
            if owners.setdefault(found[0], paths[0]) != paths[0]:
                raise MmcosError(f'{found[0]} could be the {kind} of {owners[found[0]]} or of {paths[0]}')
            matched[name] = found[0]
    return matched
