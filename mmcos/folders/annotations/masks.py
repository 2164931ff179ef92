"""Labels that are already pictures: binary masks, or masks with a value for each class."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from mmcos.errors import MmcosError
from mmcos.folders.annotations.class_masks import ClassTable, class_shapes, is_colour_coded, read_class_table
from mmcos.folders.annotations.formats import VOC_MASKS, malformed
from mmcos.folders.annotations.items import BACKGROUND, Item, Labelled, all_or_faults
from mmcos.folders.annotations.photos import Photos
from mmcos.folders.annotations.shapes import Shape, paste
from mmcos.folders.annotations.voc import listed_splits
from mmcos.folders.layouts import DataFolder, NoDataError
from mmcos.folders.pairing import Pair, Pairing, pair_folders
from mmcos.folders.provenance import BY_PEOPLE, PREDICTED, Provenance, provenance_of
from mmcos.folders.record import recorded_results
from mmcos.folders.walking import is_picture
from mmcos.imaging.decoding import decode, read_header
from mmcos.imaging.mask_rule import foreground
from mmcos.imaging.masks import values_of

_OBJECT = 'object'


def read_masks(files: Sequence[Path], photos: Photos, mask_dir: Path | None, by_class: bool) -> Labelled:
    """With `by_class`, each value in a mask is a label, even where the mask could be read as binary."""
    pictures = filter(is_picture, files)  # labelme may keep arrays there, and the masks in another folder
    voc_dirs = sorted({above for path in pictures for above in path.parents if above.name == VOC_MASKS})
    splits: dict[Path, str | None]
    if mask_dir is not None:
        pairings, splits = [pair_folders(photos.folder, mask_dir, recursive=True)], {}
    elif voc_dirs:
        pairings, splits = [_pair_voc(folder, photos) for folder in voc_dirs], {}
    else:
        pairings, splits = _discover(photos.root)
    pairs = list({pair.image: pair for pairing in pairings for pair in pairing.pairs}.values())
    masks = [mask for pair in pairs for mask in pair.masks]
    table, known = read_class_table(files), _provenance(masks)
    by_class = by_class or bool(table.by_value)
    read = partial(_shapes, table=table, by_class=by_class, voc=bool(voc_dirs))
    shapes = dict(zip(masks, all_or_faults(read, masks, 'Reading masks')))
    is_binary = not by_class and all(
        shape.label in (_OBJECT, BACKGROUND) for own in shapes.values() for shape in own
    )
    if not is_binary and not by_class:
        shapes |= zip(masks, all_or_faults(lambda mask: _named(mask, shapes[mask]), masks, 'Reading masks'))

    def item(pair: Pair) -> Item:
        own = [shape for mask in pair.masks for shape in shapes[mask]] or [Shape(BACKGROUND)]
        origin = (*pair.masks, pair.image)[0]
        item = Item(pair.image, origin, own, photos.split(pair.image), read_header(origin))
        return replace(item, clean=pair.clean, provenance=known.get(origin, BY_PEOPLE))

    found = Labelled('masks' if is_binary else 'class masks', all_or_faults(item, pairs, 'Reading sizes'))
    found.void = {'255'} if _has_void(list(shapes.values())) else set()
    used = {path for pair in pairs for path in (pair.image, *pair.masks)}
    orphans = {path for pairing in pairings for path in pairing.orphans} - used
    found.unlabelled = list(map(photos.unlabelled, sorted(orphans)))
    found.place(splits | listed_splits(files, photos, 'Segmentation'))
    spare = {path for pairing in pairings for path in pairing.spare_masks} - used
    found.absent = [(path.stem, path) for path in sorted(spare)]
    return found


def _discover(root: Path) -> tuple[list[Pairing], dict[Path, str | None]]:
    data = DataFolder(root)
    pairings: list[Pairing] = []
    for split in ('train', 'val', 'test'):
        with suppress(NoDataError):
            pairings += data.pairings(split).values()
    if not pairings:
        data.pairings('train')  # raises, and says what was found
    sources = data.sources['test']
    splits = {pair.image: source.split for source in sources for pair in source.pairing.pairs}
    # Sets that lie beside the splits are data too.
    pairings += [source.pairing for source in sources if source.masks]
    return [*pairings, Pairing(orphans=data.unused_pictures())], splits


def _pair_voc(masks: Path, photos: Photos) -> Pairing:
    images = masks.with_name('JPEGImages') if photos.folder == photos.root else photos.folder
    if not images.is_dir():
        raise MmcosError(f'there is no JPEGImages beside {masks}; name the folder of photos with --images')
    return pair_folders(images, masks, recursive=True)


def _provenance(masks: Sequence[Path]) -> dict[Path, Provenance]:
    """From a dataset's record, or because a mask is still as `mmcos predict` wrote it."""
    folders = {above for mask in masks for above in mask.absolute().parents}
    results = set[Path]().union(*map(recorded_results, folders))
    return {mask: PREDICTED for mask in masks if mask.absolute() in results} | provenance_of(masks)


def _shapes(mask: Path, table: ClassTable, by_class: bool, voc: bool) -> list[Shape]:
    """Each mask is judged alone, so that one of several classes cannot change how the others are read."""
    if not by_class:
        try:
            return [Shape(_OBJECT, paint=partial(_paint, mask)) if _read(mask).any() else Shape(BACKGROUND)]
        except MmcosError:
            # Grey levels outside VOC may as well be an object and its border, so only `--classes` can tell.
            if not (voc or is_colour_coded(mask)):
                raise
    return class_shapes(mask, table)


def _named(mask: Path, shapes: list[Shape]) -> list[Shape]:
    """Among class masks, one with a single value on the background goes by that value too."""
    if shapes[0].label == _OBJECT:
        with suppress(MmcosError):
            classes = class_shapes(mask, ClassTable())
            if sum(shape.label != BACKGROUND for shape in classes) == 1:
                return classes
    return shapes


def _has_void(masks: Sequence[Sequence[Shape]]) -> bool:
    """Whether 255 marks pixels of no class. It then lies beside numbered or named classes more often than alone."""
    beside: Counter[bool] = Counter()
    for shapes in masks:
        labels = {shape.label for shape in shapes} - {BACKGROUND}
        if '255' in labels and not any(',' in label for label in labels):  # among colours, white is one more
            beside[len(labels) > 1] += 1
    return beside[True] > beside[False]


def _read(mask: Path) -> np.ndarray:
    """As it is stored: its item's frame says how it is turned."""
    return foreground(values_of(decode(mask)), mask, thorough=True)


def _paint(mask: Path, canvas: Image.Image, level: int) -> None:
    with malformed(mask):
        paste(_read(mask), canvas, level)
