"""Labels that are already pictures: binary masks, or masks with a value for each class."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from PIL import Image

from mmcos.errors import MmcosError
from mmcos.folders.annotations.class_masks import ClassTable, class_shapes, is_colour_coded, read_class_table
from mmcos.folders.annotations.formats import VOC_MASKS
from mmcos.folders.annotations.items import (
    VOID,
    Item,
    Labelled,
    Shape,
    all_or_faults,
    is_no_object,
    read_text,
)
from mmcos.folders.annotations.photos import Photos, path_parts
from mmcos.folders.layouts import NoDataError, find_sets, remembering, survey, unused_pictures
from mmcos.folders.naming import name_sources
from mmcos.folders.pairing import Pair, Pairing, pair_folders, read_truth
from mmcos.folders.walking import is_picture
from mmcos.imaging.masks import read_mask
from mmcos.parallel import parallel_map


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
    splits |= _listed_splits(files, photos)
    pairs = list({pair.image: pair for pairing in pairings for pair in pairing.pairs}.values())
    table = read_class_table(files)
    masks = [mask for pair in pairs for mask in pair.masks]
    by_class = (
        by_class
        or bool(table.by_value)
        or any(parallel_map(partial(_has_classes, voc=bool(voc_dirs)), masks))
    )

    def item(pair: Pair) -> Item:
        shapes = _classes(pair, table) if by_class else [Shape('object', partial(_paint, pair))]
        split = splits.get(pair.image) or photos.split(pair.image)
        return Item(pair.image, (*pair.masks, pair.image)[0], shapes, split, clean=pair.clean)

    found = Labelled('class masks' if by_class else 'masks', all_or_faults(item, pairs, 'Reading masks'))
    if any(label != '255' and not is_no_object(label) for label in found.labels()):
        found.items = [_with_void(item) for item in found.items]
    used = {path for pair in pairs for path in (pair.image, *pair.masks)}
    found.unlabelled = [
        Item(path, path, (), splits.get(path) or photos.split(path))
        for path in sorted({path for pairing in pairings for path in pairing.orphans} - used)
    ]
    found.absent = sorted(map(str, {path for pairing in pairings for path in pairing.spare_masks} - used))
    return found


def _discover(root: Path) -> tuple[list[Pairing], dict[Path, str | None]]:
    with remembering():
        pairings: list[Pairing] = []
        for split in ('train', 'val', 'test'):
            with suppress(NoDataError):
                pairings += find_sets(root, 'custom', split).values()
        if not pairings:
            find_sets(root, 'custom', 'train')  # raises, and says what was found
        sources = name_sources(root, 'custom', survey(root).sources)
        splits = {pair.image: source.split for source in sources for pair in source.pairing.pairs}
        # Sets that lie beside the splits are data too.
        pairings += [source.pairing for source in sources if source.masks]
        return [*pairings, Pairing(orphans=unused_pictures(root, 'custom'))], splits


def _pair_voc(masks: Path, photos: Photos) -> Pairing:
    images = masks.with_name('JPEGImages') if photos.folder == photos.root else photos.folder
    if not images.is_dir():
        raise MmcosError(f'there is no JPEGImages beside {masks}; name the folder of photos with --images')
    return pair_folders(images, masks, recursive=True)


def _listed_splits(files: Sequence[Path], photos: Photos) -> dict[Path, str | None]:
    """VOC lists each split's images by name, in `ImageSets/Segmentation`."""
    names = {'test': 'test', 'val': 'val', 'validation': 'val', 'train': 'train'}
    lists = [path for path in files if path.parts[-3:-1] == ('ImageSets', 'Segmentation')]
    return {
        image: split
        for name, split in names.items()
        for path in lists
        if path.stem.lower() == name
        for line in read_text(path).splitlines()
        if (image := photos.find('/'.join(['JPEGImages', *path_parts(line)]), path))
    }


def _has_classes(mask: Path, voc: bool) -> bool:
    """Grey levels outside VOC may as well be an object and its border, so only `--classes` can tell."""
    try:
        read_mask(mask, thorough=True)
    except MmcosError:
        with suppress(MmcosError):
            return voc or is_colour_coded(mask)
    return False


def _classes(pair: Pair, table: ClassTable) -> list[Shape]:
    return [shape for mask in pair.masks for shape in class_shapes(mask, pair.image, table)]


def _with_void(item: Item) -> Item:
    """Beside other classes, 255 marks pixels that belong to none."""
    return replace(item, shapes=[replace(s, label=VOID) if s.label == '255' else s for s in item.shapes])


def _paint(pair: Pair, canvas: Image.Image, level: int) -> None:
    canvas.paste(level, mask=Image.fromarray(read_truth(pair, thorough=True)))
