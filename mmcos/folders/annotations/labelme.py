"""labelme: one JSON file for each image, which may also hold the image itself."""

import base64
import io
import json
import math
import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypedDict

import numpy as np
from PIL import Image, ImageDraw

from mmcos.folders.annotations.claims import Claim, settle
from mmcos.folders.annotations.formats import Export, malformed, read_text
from mmcos.folders.annotations.items import Item, Labelled, all_or_faults, is_no_object, stated_frame
from mmcos.folders.annotations.photos import Photos, path_parts
from mmcos.folders.annotations.shapes import Shape, as_points, rectangle
from mmcos.folders.provenance import MODEL_LABELLED, PREDICTED
from mmcos.folders.walking import is_picture


class _Drawn(TypedDict, total=False):
    label: str
    points: list[list[float]]
    shape_type: str
    mask: str


def read_labelme(export: Export, photos: Photos, scratch: Path) -> Labelled:
    """Images that exist only inside their JSON are unpacked below `scratch`."""
    # A file that is cut off has lost its keys. It must be named, not leave its photo looking unlabelled.
    paths = [
        path
        for path, kind in export.files.items()
        if kind == 'labelme' or (path.suffix.lower() == '.json' and photos.is_beside(path))
    ]
    read = all_or_faults(partial(_read_file, photos, scratch), paths, 'Reading labels')
    claims = [claim for claim in read if not isinstance(claim, Item)]
    return settle('labelme', claims, photos, [item for item in read if isinstance(item, Item)])


def _read_file(photos: Photos, scratch: Path, path: Path) -> Claim | Item:
    """A claim on one of `photos`, or an item whose photo lies outside them."""
    with malformed(path):
        record = json.loads(read_text(path))
        frame = stated_frame(record.get('imageHeight'), record.get('imageWidth'))
        item = Item(path, path, [_shape(drawn) for drawn in record['shapes']], photos.split(path), frame)
        if record.get('description') == MODEL_LABELLED:
            checked = (record.get('flags') or {}).get('checked') is True
            item = replace(item, provenance=PREDICTED._replace(checked=checked))
        written = record['imagePath'] or path.stem
        stated = path.parent.joinpath(*path_parts(written))
        suffix = stated.suffix if is_picture(stated) else ''  # it may name the JSON itself
        exists, is_beside = bool(suffix) and stated.is_file(), photos.is_beside(path)
        # Files get renamed in pairs, so an image of the JSON's own name outranks the name inside it.
        if exists and (stated.stem == path.stem or not is_beside):
            is_inside = Path(os.path.abspath(stated)).is_relative_to(os.path.abspath(photos.folder))
            return (written, item) if is_inside else replace(item, image=stated)
        if record.get('imageData') and not is_beside:
            inside = path.relative_to(photos.root) if path.is_relative_to(photos.root) else Path(path.name)
            return replace(item, image=_unpack(record['imageData'], scratch / inside))
        is_renamed = is_beside or (stated.stem != path.stem and photos.has(path.stem))
        return path.stem + suffix if is_renamed else written, item


def _unpack(text: str, place: Path) -> Path:
    data = base64.b64decode(text)
    with Image.open(io.BytesIO(data)) as image:
        place = place.with_suffix('.jpg' if image.format in ('JPEG', 'MPO') else f'.{image.format}'.lower())
    place.parent.mkdir(parents=True, exist_ok=True)
    place.write_bytes(data)
    return place


def _shape(drawn: _Drawn) -> Shape:
    label, kind = str(drawn['label']).strip(), drawn.get('shape_type') or 'polygon'
    points = as_points(drawn['points'])
    # labelme's converter paints the pixels of an outline too.
    shape = partial(Shape, label, traced=True, erases=is_no_object(label))
    if kind in ('polygon', 'oriented_rectangle', 'rotation', 'rectangle'):
        return shape('area', [rectangle(points) if kind == 'rectangle' else points])
    if kind in ('line', 'linestrip', 'point', 'points'):
        return shape('line', [points] if kind.startswith('line') else list(points[:, None]))
    if kind == 'circle':
        return shape(paint=partial(_paint_circle, points))
    if kind == 'mask':
        return shape(paint=partial(_paint_mask, points, drawn['mask']))
    raise ValueError(f'it has a shape of the unknown type {kind!r}')


def _paint_circle(points: np.ndarray, canvas: Image.Image, level: int) -> None:
    ImageDraw.Draw(canvas).circle(points[0].tolist(), math.dist(*points), level)


def _paint_mask(points: np.ndarray, text: str, canvas: Image.Image, level: int) -> None:
    with Image.open(io.BytesIO(base64.b64decode(text))) as patch:
        left, top = points.min(axis=0).astype(int).tolist()
        canvas.paste(level, (left, top), patch.convert('L').point(lambda value: 255 * (value > 0)))
