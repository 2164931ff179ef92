"""Write any labelled folder in the plain layout: {train,val,test}/{images,masks}."""

import re
import shutil
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from pathlib import Path

import numpy as np

from mmcos.errors import MmcosError, name_some
from mmcos.fetching import SAM
from mmcos.folders.annotations.assumptions import DrawSettings
from mmcos.folders.annotations.boxes import Outlining
from mmcos.folders.annotations.items import BACKGROUND, Item, Labelled, Notice, all_or_faults
from mmcos.folders.annotations.reading import read_labels
from mmcos.folders.annotations.selection import add_empty, keep_from_testing, on_drawing, on_emptied, select
from mmcos.folders.annotations.splitting import SPLITS, SplitSettings, choose_splits, named_groups
from mmcos.folders.naming import IMAGE_FOLDER
from mmcos.folders.outputs import guard_inputs
from mmcos.folders.provenance import BY_PEOPLE, PROVENANCE, note_provenance
from mmcos.folders.staging import staging
from mmcos.folders.walking import is_hidden
from mmcos.imaging.decoding import read_header
from mmcos.imaging.writing import write_photo
from mmcos.log import logger, printable

# A notice names a few files. Where it has more, this file in the dataset names them all.
NOTICES, _SHOWN = 'notices.txt', 3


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
    with _staging(target) as stage:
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

        def draw(index: int) -> bool:
            item = outlining.outlined(items[index], chosen) if outlining else items[index]
            mask = item.mask(chosen)
            # Stored as its photo is, it fits whether or not a program heeds EXIF.
            write_photo(drawn[index], mask * np.uint8(255), read_header(item.image).orientation)
            return not mask.any()

        are_empty = all_or_faults(draw, range(len(items)), 'Drawing masks')
        notices += [*on_emptied(list(compress(items, are_empty)), chosen), *on_unchecked]
        if outlining:
            notices.append(Notice('Filled boxes in which the model found nothing', sorted(outlining.filled)))
        _announce([*found.notices, *on_drawing(items, chosen, drawing), *notices], stage, target)
        if all(are_empty):
            raise MmcosError(f'no image in {source} has an object')
        splits = choose_splits(items, drawn, splitting)
        for item, mask, name, split in zip(items, drawn, _flat_names(items), splits):
            _store(item, mask, stage / split, name)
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


def _store(item: Item, mask: Path, split: Path, name: str) -> None:
    for kind, file in (('images', item.image), ('clean', item.clean), ('masks', mask)):
        if file:
            (split / kind).mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, split / kind / (name + file.suffix))
    if item.provenance != BY_PEOPLE:
        note_provenance(split.parent, split / 'images' / (name + item.image.suffix), item.provenance)


def _locate(given: str | Path, source: Path) -> Path:
    """A path inside the source, or else as the shell would take it."""
    path = next((path for path in (source / given, Path(given)) if path.exists()), None)
    if path is None:
        raise MmcosError(f'there is no {given}, in {source} or here')
    inside = path.resolve().is_relative_to(source.resolve())
    return source / path.resolve().relative_to(source.resolve()) if inside else path


@contextmanager
def _staging(target: Path) -> Iterator[Path]:
    """A hidden folder in `target`, whose splits move into view once all are whole."""
    with staging(target) as stage:
        if any(not is_hidden(path.name) for path in target.iterdir()):
            raise MmcosError(f'{target} is not an empty folder; name a new one')
        yield stage
        for name in (
            NOTICES,
            PROVENANCE,
            *reversed(SPLITS),
        ):  # without `train`, nothing can take it for whole
            if (stage / name).exists():
                (stage / name).rename(target / name)


def _announce(notices: Sequence[Notice], stage: Path, target: Path) -> None:
    lines = []
    for notice in (notice for notice in notices if notice.names):
        cure = f' {notice.cure}.' if notice.cure else ''
        logger.warning(
            f'{notice.what}, {len(notice.names):,} in all: {name_some(notice.names, _SHOWN)}.{cure}'
        )
        lines += [f'{notice.what}.{cure}', *(f'  {name}' for name in notice.names), '']
    if any(len(notice.names) > _SHOWN for notice in notices):
        (stage / NOTICES).write_text('\n'.join(map(printable, lines)), encoding='utf-8')
        logger.warning(f'{target / NOTICES} will name all these files.')


def _flat_names(items: Sequence[Item]) -> list[str]:
    """Each photo's own name. One that others share gets its folder's name before it, and then a number."""
    stems = Counter(item.image.stem.casefold() for item in items)
    names: dict[str, str] = {}
    numbers: Counter[str] = Counter()
    for item in items:
        path = item.image
        name = base = path.stem
        if stems[name.casefold()] > 1:
            folders = [part for part in path.parts[:-1] if not IMAGE_FOLDER.fullmatch(part)]
            name = base = re.sub(r'^\W+', '', '_'.join([*folders[-1:], path.stem]))
        while name.casefold() in names:
            numbers[base] += 1
            name = f'{base}_{numbers[base] + 1}'
        names[name.casefold()] = name
    return list(names.values())
