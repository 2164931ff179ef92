"""COCO: one JSON file for many images, with polygons or run lengths."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypedDict

import numpy as np
from PIL import Image

from mmcos.folders.annotations.claims import Claim, settle
from mmcos.folders.annotations.formats import Export, malformed, read_text
from mmcos.folders.annotations.items import Item, Labelled, all_or_faults, stated_frame
from mmcos.folders.annotations.photos import Photos
from mmcos.folders.annotations.shapes import Shape, as_points, decode_runs, rectangle, require_size
from mmcos.folders.naming import split_of
from mmcos.folders.provenance import BY_PEOPLE, MODEL_LABELLED, PREDICTED

# A whole COCO folder describes the same images once for each task, beside `instances_SPLIT.json`.
_OTHER_TASK = re.compile('^(person_keypoints|panoptic|stuff|captions|labels|image_info)_')


class _Runs(TypedDict):
    size: list[int]
    counts: list[int] | str


def read_coco(export: Export, photos: Photos, upright: bool) -> Labelled:
    """With `upright`, points are scaled from the stated size to that of the upright photo."""

    def read(path: Path) -> list[Claim]:
        instances = path.with_name(_OTHER_TASK.sub('instances_', path.name))
        if instances != path and instances in export.files:
            return []
        with malformed(path):
            return list(_claims(path, photos, upright))

    files = all_or_faults(read, export.of('COCO'), 'Reading labels')
    found = settle('COCO', [claim for claims in files for claim in claims], photos)
    # A file of every image often lies beside the files that split them.
    divided = {item.image for item in found.items if item.split}
    found.items = [item for item in found.items if item.split or item.image not in divided]
    return found


def _claims(path: Path, photos: Photos, upright: bool) -> Iterator[Claim]:
    record = json.loads(read_text(path))
    names = {str(category['id']): str(category['name']) for category in record['categories']}
    shapes = defaultdict(list)
    for annotation in record['annotations']:
        category = str(annotation['category_id'])
        shape = _shape(names.get(category, category), annotation.get('segmentation'), annotation.get('bbox'))
        shapes[str(annotation['image_id'])].append(shape)
    ids = [str(image['id']) for image in record['images']]
    if len(set(ids)) < len(ids) or not shapes.keys() <= set(ids):
        raise ValueError('its image ids are repeated, or an annotation has an id that no image has')
    split = photos.split(path) or split_of(*re.findall('[a-z]+', path.stem.lower()))
    # Label Studio multiplies shares of the upright photo by the size of the photo as it is stored.
    info = record['info'] if isinstance(record.get('info'), dict) else {}
    upright = upright or info.get('contributor') == 'Label Studio'
    provenance = PREDICTED if info.get('description') == MODEL_LABELLED else BY_PEOPLE
    for key, entry in zip(ids, record['images']):
        frame = stated_frame(entry.get('height'), entry.get('width'))
        item = Item(path, path, shapes[key], split, frame, provenance=provenance)
        if upright and item.frame:
            shares = [shape.scaled(1 / np.array(item.frame.size[::-1])) for shape in item.shapes]
            item = replace(item, shapes=shares, frame=None, in_shares=True)
        yield str(entry['file_name']), item


def _shape(label: str, outline: _Runs | list[list[float]] | None, box: list[float] | None) -> Shape:
    if isinstance(outline, dict):
        return Shape(label, paint=partial(_paint_runs, outline))
    if outline and any(outline):
        is_bare = not isinstance(outline[0], list)  # one polygon, without the list around it
        parts = [as_points(outline)] if is_bare else [as_points(polygon) for polygon in outline if polygon]
        return Shape(label, 'area', parts)
    return Shape(label, 'box', [rectangle(as_points(box).cumsum(axis=0))] if box else [])


def _paint_runs(runs: _Runs, canvas: Image.Image, level: int) -> None:
    require_size(runs['size'], canvas)
    counts = _unpacked(runs['counts']) if isinstance(runs['counts'], str) else runs['counts']
    left, columns = decode_runs(counts, canvas.width, canvas.height)
    canvas.paste(level, (left, 0), Image.fromarray(columns.T))


def _unpacked(text: str) -> list[int]:
    """pycocotools decodes these only into a whole photo, which is too slow for many specks.

    Each letter holds five bits of a signed number, and a sixth that says if more follow. From the fourth on,
    a number is the change from the last run of its kind.
    """
    counts: list[int] = []
    number = bits = 0
    for letter in text.encode('ascii'):
        more, digit = divmod(letter - ord('0'), 32)
        number, bits = number + (digit << bits), bits + 5
        if not more:
            signed = number - (1 << bits) * (digit >= 16)
            counts.append(signed + (counts[-2] if len(counts) > 2 else 0))
            number = bits = 0
    return counts
