"""Pascal VOC: an XML file of boxes for each image, and lists of each split's images."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element, fromstring

from mmcos.folders.annotations.claims import Claim, claimed_photos, settle
from mmcos.folders.annotations.formats import Export, malformed, read_text
from mmcos.folders.annotations.items import Item, Labelled, all_or_faults, stated_frame
from mmcos.folders.annotations.photos import Photos, path_parts
from mmcos.folders.annotations.shapes import Shape, as_points, rectangle


def read_voc_boxes(export: Export, photos: Photos) -> Labelled:
    claims = all_or_faults(partial(_claim, photos), export.of('VOC XML'), 'Reading labels')
    found, splits = settle('VOC', claims, photos), listed_splits(photos.files, photos, 'Main')
    found.place(splits | listed_splits(export.files, photos, 'Main'))
    return found


def listed_splits(files: Iterable[Path], photos: Photos, task: str) -> dict[Path, str]:
    """From the lists of names in `ImageSets/TASK`."""
    names = {'test': 'test', 'val': 'val', 'validation': 'val', 'train': 'train'}
    lists = [path for path in files if path.parts[-3:-1] == ('ImageSets', task)]
    splits: dict[Path, str] = {}
    for name, split in names.items():
        for path in (path for path in lists if path.stem.lower() == name):
            written = ('/'.join(['JPEGImages', *path_parts(line)]) for line in read_text(path).splitlines())
            images = claimed_photos([(line, Item(path, path)) for line in written], photos)
            splits |= dict.fromkeys(filter(None, images), split)
    return splits


def _claim(photos: Photos, path: Path) -> Claim:
    with malformed(path):
        record = fromstring(read_text(path))
        sides = (int(float(record.findtext(f'size/{side}') or 0)) for side in ('height', 'width'))
        shapes = list(map(_shape, record.findall('object')))
        # Files get renamed in pairs, so an image of the file's own name outranks the name inside it.
        written = path.stem if photos.has(path.stem) else record.findtext('filename') or path.stem
        return written, Item(path, path, shapes, photos.split(path), stated_frame(*sides))


def _shape(element: Element) -> Shape:
    sides = {side.tag: side.text for side in element.findall('bndbox/*')}
    corners = as_points([sides[name] for name in ('xmin', 'ymin', 'xmax', 'ymax')])
    # They are the box's first and last pixels, counted from 1.
    return Shape(element.findtext('name') or 'object', 'box', [rectangle(corners - [[1], [0]])])
