"""COCO: one JSON file for many images, with polygons or run lengths."""

import json
import re
import warnings
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import TypedDict

import numpy as np
from PIL import Image

from mmcos.folders.annotations.formats import Export, is_of_format
from mmcos.folders.annotations.items import (
    Item,
    Labelled,
    Shape,
    as_points,
    is_rectangle,
    malformed,
    read_text,
    stated_size,
)
from mmcos.folders.annotations.photos import Photos
from mmcos.folders.naming import split_of

# pycocotools' decoder trips a deprecation in NumPy 2 on every call.
warnings.filterwarnings('ignore', '__array__ implementation', DeprecationWarning, 'pycocotools')
# A whole COCO folder describes the same images once for each task, beside `instances_SPLIT.json`.
_OTHER_TASK = re.compile('^(person_keypoints|panoptic|stuff|captions|labels|image_info)_')


class _Runs(TypedDict):
    size: list[int]
    counts: list[int] | str


def read_coco(export: Export, photos: Photos) -> Labelled:
    found = Labelled('COCO')
    files = set(export.files)
    for path in export.files:
        instances = path.with_name(_OTHER_TASK.sub('instances_', path.name))
        if (instances == path or instances not in files) and is_of_format(path, 'COCO'):
            with malformed(path):
                _read_file(path, photos, found)
    # A file of every image often lies beside the files that split them.
    divided = {item.image for item in found.items if item.split}
    found.items = [item for item in found.items if item.split or item.image not in divided]
    found.unlabelled = photos.others(found.items)
    return found


def polygon_shape(label: str, polygons: list[np.ndarray], relative: bool = False) -> Shape:
    """One object of Nx2 polygons, in pixels or, if `relative`, in shares of the width and height."""
    polygons = [points for points in polygons if len(points) > 2]
    if not polygons:
        return Shape(label, None, is_box=True)
    is_box = len(polygons) == 1 and is_rectangle(polygons[0])
    return Shape(label, partial(_paint_polygons, polygons, relative), is_box)


def _read_file(path: Path, photos: Photos, found: Labelled) -> None:
    record = json.loads(read_text(path))
    names = {str(category['id']): str(category['name']).strip() for category in record['categories']}
    shapes = defaultdict(list)
    for annotation in record['annotations']:
        category, outline = str(annotation['category_id']), annotation.get('segmentation') or []
        shapes[str(annotation['image_id'])].append(_shape(names.get(category, category), outline))
    ids = [str(image['id']) for image in record['images']]
    if len(set(ids)) < len(ids) or not shapes.keys() <= set(ids):
        raise ValueError('its image ids are repeated, or an annotation has an id that no image has')
    split = photos.split(path) or split_of(*re.findall('[a-z]+', path.stem.lower()))
    for key, entry in zip(ids, record['images']):
        if image := photos.find(entry['file_name'], path, split):
            size = stated_size(entry.get('height'), entry.get('width'))
            found.items.append(Item(image, path, shapes[key], split or photos.split(image), size))
        else:
            found.absent.append(f'{entry["file_name"]} (in {path})')


def _shape(label: str, outline: _Runs | list[list[float]]) -> Shape:
    if isinstance(outline, dict):
        return Shape(label, partial(_paint_runs, outline))
    if outline and not isinstance(outline[0], list):  # one polygon, without the list around it
        return polygon_shape(label, [as_points(outline)])
    return polygon_shape(label, [as_points(polygon) for polygon in outline])


def _paint_polygons(polygons: list[np.ndarray], relative: bool, canvas: Image.Image, level: int) -> None:
    from pycocotools import mask

    scale = canvas.size if relative else 1
    flat = [(points * scale).ravel().tolist() for points in polygons]
    _paint_runs(mask.merge(mask.frPyObjects(flat, canvas.height, canvas.width)), canvas, level)


def _paint_runs(runs: _Runs, canvas: Image.Image, level: int) -> None:
    from pycocotools import mask

    height, width = runs['size']
    if (width, height) != canvas.size:
        raise ValueError(
            f'it has a mask of {width} x {height} on an image of {canvas.width} x {canvas.height}'
        )
    if isinstance(runs['counts'], list):
        if sum(runs['counts']) != height * width:
            raise ValueError('the run lengths of a mask do not add up to its size')
        runs = mask.frPyObjects(runs, height, width)
    left, top, across, down = mask.toBbox(runs).astype(int).tolist()
    if across and down:
        patch = mask.decode(runs)[top : top + down, left : left + across]
        canvas.paste(level, (left, top), Image.fromarray(patch > 0))
