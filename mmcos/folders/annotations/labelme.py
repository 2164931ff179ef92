"""labelme: one JSON file for each image, which may also hold the image itself."""

import base64
import io
import json
import math
from functools import partial
from pathlib import Path
from typing import TypedDict

from PIL import Image, ImageDraw

from mmcos.folders.annotations.formats import Export, is_of_format
from mmcos.folders.annotations.items import (
    Item,
    Labelled,
    Shape,
    as_points,
    is_no_object,
    is_rectangle,
    malformed,
    read_text,
    stated_size,
)
from mmcos.folders.annotations.photos import Photos, path_parts
from mmcos.folders.walking import is_picture

# In pixels, as labelme's own converter draws them.
_LINE_WIDTH, _POINT_RADIUS = 10, 5


class _Drawn(TypedDict, total=False):
    label: str
    points: list[list[float]]
    shape_type: str
    mask: str


def read_labelme(export: Export, photos: Photos, scratch: Path) -> Labelled:
    """Images that exist only inside their JSON are unpacked below `scratch`."""
    found = Labelled('labelme')
    for path in export.files:
        if not _is_labelme(path, photos):
            continue
        with malformed(path):
            record = json.loads(read_text(path))
            written = record['imagePath'] or path.stem
            image = _nearby(path, written, photos)
            if image is None and record.get('imageData'):
                inside = (
                    path.relative_to(photos.root) if path.is_relative_to(photos.root) else Path(path.name)
                )
                image = _unpack(record['imageData'], scratch / inside)
            split = photos.split(path)
            image = image or photos.find(path.stem, path, split) or photos.find(written, path, split)
            if image is None:
                found.absent.append(f'{written} (in {path})')
                continue
            size = stated_size(record.get('imageHeight'), record.get('imageWidth'))
            shapes = [_shape(drawn) for drawn in record['shapes']]
            found.items.append(Item(image, path, shapes, split or photos.split(image), size))
    found.unlabelled = photos.others(found.items)
    return found


def _is_labelme(path: Path, photos: Photos) -> bool:
    # A file that is cut off has lost its keys. It must be named, not leave its photo looking unlabelled.
    return path.suffix.lower() == '.json' and (bool(photos.beside(path)) or is_of_format(path, 'labelme'))


def _nearby(path: Path, written: str, photos: Photos) -> Path | None:
    """Files get renamed in pairs, so an image of the JSON's own name outranks the name inside it."""
    stated, beside = path.parent.joinpath(*path_parts(written)), photos.beside(path)
    suffix = stated.suffix if is_picture(stated) else ''  # it may name the JSON itself
    if suffix and stated.is_file() and (stated.stem == path.stem or not beside):
        return stated
    return photos.find(path.stem + suffix, path) if beside else None


def _unpack(text: str, place: Path) -> Path:
    data = base64.b64decode(text)
    with Image.open(io.BytesIO(data)) as image:
        place = place.with_suffix('.jpg' if image.format in ('JPEG', 'MPO') else f'.{image.format}'.lower())
    place.parent.mkdir(parents=True, exist_ok=True)
    place.write_bytes(data)
    return place


def _shape(drawn: _Drawn) -> Shape:
    label, kind = str(drawn['label']).strip(), drawn.get('shape_type') or 'polygon'
    is_box = kind.endswith(('rectangle', 'rotation')) or (
        kind == 'polygon' and is_rectangle(as_points(drawn['points']))
    )
    return Shape(label, partial(_paint, drawn, kind), is_box, erases=is_no_object(label))


def _paint(drawn: _Drawn, kind: str, canvas: Image.Image, level: int) -> None:
    points, pen = as_points(drawn['points']), ImageDraw.Draw(canvas)
    corners = points.ravel().tolist()
    if kind in ('polygon', 'oriented_rectangle', 'rotation'):
        pen.polygon(corners, level, level)
    elif kind == 'rectangle':
        pen.rectangle([*points.min(axis=0), *points.max(axis=0)], level)
    elif kind == 'circle':
        pen.circle(corners[:2], math.dist(*points), level)
    elif kind in ('line', 'linestrip'):
        pen.line(corners, level, _LINE_WIDTH)
    elif kind in ('point', 'points'):
        for point in points.tolist():
            pen.circle(point, _POINT_RADIUS, level)
    elif kind == 'mask':
        with Image.open(io.BytesIO(base64.b64decode(drawn['mask']))) as patch:
            left, top = points.min(axis=0).astype(int).tolist()
            pen.bitmap((left, top), patch.convert('L').point(lambda value: 255 * (value > 0)), level)
    else:
        raise ValueError(f'it has a shape of the unknown type {kind!r}')
