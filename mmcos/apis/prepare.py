"""Write any labelled folder in the plain layout: {train,val,test}/{images,masks}."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from pathlib import Path

import numpy as np

from mmcos.errors import MmcosError
from mmcos.fetching import SAM
from mmcos.folders.annotations.assumptions import DrawSettings
from mmcos.folders.annotations.boxes import Outlining
from mmcos.folders.annotations.items import BACKGROUND, Item, Labelled, Notice, all_or_faults
from mmcos.folders.annotations.reading import read_labels
from mmcos.folders.annotations.selection import add_empty, keep_from_testing, on_drawing, on_emptied, select
from mmcos.folders.annotations.splitting import SPLITS, SplitSettings, choose_splits, named_groups
from mmcos.folders.annotations.writing import announce, new_dataset, store
from mmcos.folders.measuring import Measured, inverted
from mmcos.folders.outputs import guard_inputs
from mmcos.folders.pairing import Pair
from mmcos.imaging.decoding import read_header
from mmcos.imaging.writing import write_photo
from mmcos.log import logger


@dataclass(frozen=True)
class Summary:
    format: str
    labels: dict[str, int]  # those that count as the object, each with its number of images
    images: dict[str, int]  # by split
    empty: dict[str, int]
    other_labels: dict[str, int]  # those that became background


def prepare_folder(
    source: str | Path,
    target: str | Path,
    classes: Sequence[str] | None = None,
    images: str | Path | None = None,
    masks: str | Path | None = None,
    keep_unlabelled: bool = False,
    splitting: SplitSettings | None = None,
    drawing: DrawSettings | None = None,
    drop_empty: bool = False,
    empty: Sequence[str | Path] = (),
    checked: bool = False,
    device: str | None = None,
) -> Summary:
    """Copy the photos of `source` to `target`, each with a binary mask. The arguments are `mmcos prepare`'s."""
    source, target = Path(source), Path(target)
    drawing, splitting = drawing or DrawSettings(), splitting or SplitSettings()
    if not source.is_dir():
        raise MmcosError(
            f'{source} is not a folder' + ('; unpack it first' if source.suffix == '.zip' else '')
        )
    images, masks = (_locate(given, source) if given else None for given in (images, masks))
    empty_folders = [_locate(given, source) for given in empty]
    guard_inputs([target / 'train' / 'images'], filter(None, (source, images, masks, *empty_folders)))
    with new_dataset(target) as stage:
        found = read_labels(source, images, masks, bool(classes), stage / 'unpacked', drawing)
        for folder in empty_folders:
            add_empty(found, folder)
        chosen = found.choose(classes)
        items, notices = select(found, chosen, keep_unlabelled, drop_empty, drawing.from_boxes)
        items = [_with_provenance(item, chosen, checked) for item in items]
        items, on_unchecked = keep_from_testing(items, splitting.resplit)
        if splitting.group:
            named_groups([item.image for item in items], splitting.group)  # fails before the long work
        drawn = [stage / 'masks' / f'{index}.png' for index in range(len(items))]
        outlining = _outlining(sum(bool(item.boxes(chosen)) for item in items), device)

        def draw(index: int) -> Measured:
            item = outlining.outlined(items[index], chosen) if outlining else items[index]
            mask = item.mask(chosen)
            # Stored as its photo is, it fits whether or not a program heeds EXIF.
            write_photo(drawn[index], mask * np.uint8(255), read_header(item.image).orientation)
            return Measured.of(Pair('', item.image, (item.origin,)), mask)

        measured = all_or_faults(draw, range(len(items)), 'Drawing masks')
        are_empty = [not one.cover for one in measured]
        if found.format.endswith('masks'):
            what = 'Kept masks that look inverted, as they are white round the border'
            suspects = [pair.masks[0] for pair in inverted(measured)[0]]
            notices.append(Notice(what, suspects, 'Objects must be white on black'))
        notices += [*on_emptied(list(compress(items, are_empty)), chosen), *on_unchecked]
        if outlining:
            notices.append(Notice('Filled boxes in which the model found nothing', sorted(outlining.filled)))
        announce([*found.notices, *on_drawing(items, chosen, drawing), *notices], stage, target)
        if all(are_empty):
            raise MmcosError(f'no image in {source} has an object')
        splits = choose_splits(items, drawn, splitting)
        store(items, drawn, splits, stage)
    counts, labels = Counter(splits), Labelled('', items).labels().most_common()
    return Summary(
        found.format,
        {label: count for label, count in labels if label in chosen},
        {split: counts[split] for split in SPLITS if counts[split]},
        Counter(compress(splits, are_empty)),
        {label: count for label, count in labels if label not in chosen and label != BACKGROUND},
    )


def _with_provenance(item: Item, chosen: Collection[str], checked: bool) -> Item:
    if item.boxes(chosen):
        return replace(item, provenance=item.provenance._replace(model=SAM, checked=False))
    return replace(item, provenance=item.provenance._replace(checked=True)) if checked else item


def _outlining(count: int, device: str | None) -> Outlining | None:
    """For so many photos with boxes. Nothing else here needs torch."""
    if not count:
        return None
    from mmcos.nn.devices import choose_device
    from mmcos.nn.sam import BoxOutliner

    outliner = BoxOutliner(choose_device(device))
    logger.info(f'Outlining the boxes of {count:,} images with {SAM}. On a CPU, each takes some seconds.')
    return Outlining(lambda photo: partial(outliner.outline, outliner.encode(photo)))


def _locate(given: str | Path, source: Path) -> Path:
    """A path inside the source, or else as the shell would take it."""
    path = next((path for path in (source / given, Path(given)) if path.exists()), None)
    if path is None:
        raise MmcosError(f'there is no {given}, in {source} or here')
    inside = path.resolve().is_relative_to(source.resolve())
    return source / path.resolve().relative_to(source.resolve()) if inside else path
