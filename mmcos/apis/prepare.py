"""Write any labelled folder in the plain layout: {train,val,test}/{images,masks}."""

import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mmcos.errors import MmcosError, name_some
from mmcos.folders.annotations.dividing import SPLITS, SplitSettings, choose_splits
from mmcos.folders.annotations.items import Item, Labelled, all_or_faults
from mmcos.folders.annotations.reading import BOXES_ONLY, read_labels
from mmcos.folders.naming import IMAGE_FOLDER
from mmcos.folders.outputs import guard_inputs
from mmcos.folders.walking import is_hidden
from mmcos.imaging.decoding import read_header
from mmcos.imaging.writing import write_photo
from mmcos.log import logger


@dataclass(frozen=True)
class Summary:
    format: str
    labels: dict[str, int]  # those that count as the object, each with its number of images
    images: dict[str, int]  # by split
    empty: dict[str, int]


def prepare_folder(
    source: str | Path,
    target: str | Path,
    classes: Sequence[str] | None = None,
    images: str | Path | None = None,
    masks: str | Path | None = None,
    keep_unlabelled: bool = False,
    splitting: SplitSettings | None = None,
) -> Summary:
    """Copy the photos of `source` to `target`, each with a binary mask. The arguments are `mmcos prepare`'s."""
    source, target = Path(source), Path(target)
    if not source.is_dir():
        raise MmcosError(
            f'{source} is not a folder' + ('; unpack it first' if source.suffix == '.zip' else '')
        )
    images, masks = _locate(images, source), _locate(masks, source)
    guard_inputs([target / 'train' / 'images'], filter(None, (source, images, masks)))
    with _staging(target) as stage:
        found = read_labels(source, images, masks, bool(classes), stage / 'unpacked')
        chosen = found.choose(classes)
        items = _usable(found, chosen, keep_unlabelled)
        (stage / 'masks').mkdir()

        def draw(index: int) -> bool:
            item, mask = items[index], items[index].mask(chosen)
            # Stored as its photo is, it fits whether or not a program heeds EXIF.
            write_photo(
                stage / 'masks' / f'{index}.png', mask * np.uint8(255), read_header(item.image).orientation
            )
            return not mask.any()

        empty = all_or_faults(draw, range(len(items)), 'Drawing masks')
        if all(empty):
            raise MmcosError(f'no image in {source} has an object')
        if found.format != 'masks':
            _name_vanished([item for item, is_empty in zip(items, empty) if is_empty], chosen)
        splits = choose_splits(items, empty, splitting or SplitSettings())
        for index, (item, name, split) in enumerate(zip(items, _flat_names(items), splits)):
            for kind in ('images', 'masks'):
                (stage / split / kind).mkdir(parents=True, exist_ok=True)
            shutil.copyfile(item.image, stage / split / 'images' / (name + item.image.suffix))
            if item.clean:
                (stage / split / 'clean').mkdir(exist_ok=True)
                shutil.copyfile(item.clean, stage / split / 'clean' / (name + item.clean.suffix))
            (stage / 'masks' / f'{index}.png').rename(stage / split / 'masks' / f'{name}.png')
    counts = Counter(splits)
    return Summary(
        found.format,
        {label: count for label, count in Labelled('', items).labels().most_common() if label in chosen},
        {split: counts[split] for split in SPLITS if counts[split]},
        Counter(split for split, is_empty in zip(splits, empty) if is_empty),
    )


def _locate(given: str | Path | None, source: Path) -> Path | None:
    """A path inside the source, or else as the shell would take it."""
    if given is None:
        return None
    path = next((path for path in (source / given, Path(given)) if path.exists()), None)
    if path is None:
        raise MmcosError(f'there is no {given}, in {source} or here')
    inside = path.resolve().is_relative_to(source.resolve())
    return source / path.resolve().relative_to(source.resolve()) if inside else path


@contextmanager
def _staging(target: Path) -> Iterator[Path]:
    """A hidden folder in `target`, whose splits move into view once all are whole."""
    is_new = not target.exists()
    if not is_new and not (target.is_dir() and all(is_hidden(path.name) for path in target.iterdir())):
        raise MmcosError(f'{target} is not an empty folder; name a new one')
    target.mkdir(parents=True, exist_ok=True)
    try:
        with tempfile.TemporaryDirectory(prefix='.partial-', dir=target) as stage:
            yield Path(stage)
            for split in reversed(SPLITS):  # without `train`, nothing can take it for whole
                if Path(stage, split).exists():
                    Path(stage, split).rename(target / split)
    finally:
        if is_new and not any(target.iterdir()):
            target.rmdir()


def _usable(found: Labelled, chosen: set[str], keep_unlabelled: bool) -> list[Item]:
    """The images whose masks would be right. Every other one is named."""
    shapes = [shape for item in found.items for shape in item.shapes if shape.label in chosen]
    if shapes and all(shape.is_box for shape in shapes):
        raise MmcosError(f'the objects labelled {name_some(sorted(chosen))} have {BOXES_ONLY}')
    # An object that has only a box would be taught as background.
    boxed = {item.image for item in found.items for s in item.shapes if s.label in chosen and not s.paint}
    unlabelled = [] if keep_unlabelled else [item.image for item in found.unlabelled]
    left_out: dict[str, Sequence[object]] = {
        'labels whose image is missing': found.absent,
        'pictures of a type that cannot be read': found.unreadable,
        'images in which an object has a box but no outline': sorted(boxed),
        'images with no label (if they show no object, add --keep-unlabelled)': unlabelled,
    }
    for what, names in left_out.items():
        if names:
            logger.warning(f'Left out {what}, {len(names):,} in all: {name_some(names)}.')
    items = [item for item in found.items if item.image not in boxed]
    return sorted(
        items + (found.unlabelled if keep_unlabelled else []), key=lambda item: item.image.parts[::-1]
    )


def _name_vanished(empty: Sequence[Item], chosen: set[str]) -> None:
    if images := [item.image for item in empty if any(shape.label in chosen for shape in item.shapes)]:
        logger.warning(
            f'The shapes on these images cover no pixel, so their masks are empty: {name_some(images)}.'
        )


def _flat_names(items: Sequence[Item]) -> list[str]:
    """Each photo's own name. One that others share gets its folder's name before it, and then a number."""
    stems = Counter(item.image.stem.casefold() for item in items)
    names: dict[str, str] = {}
    for item in items:
        path = item.image
        name = base = path.stem
        if stems[name.casefold()] > 1:
            folders = [part for part in path.parts[:-1] if not IMAGE_FOLDER.fullmatch(part)]
            name = base = re.sub(r'^\W+', '', '_'.join([*folders[-1:], path.stem]))
        number = 1
        while name.casefold() in names:
            number += 1
            name = f'{base}_{number}'
        names[name.casefold()] = name
    return list(names.values())
