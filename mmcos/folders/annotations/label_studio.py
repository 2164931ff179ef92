"""Label Studio's own JSON: a list of tasks. Its exports to COCO fill whatever a brush stroke encloses."""

import io
import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TypedDict

import numpy as np
from PIL import Image

from mmcos.folders.annotations.claims import Claim, settle
from mmcos.folders.annotations.formats import Export, malformed, read_text
from mmcos.folders.annotations.items import Item, Labelled, stated_frame
from mmcos.folders.annotations.photos import Photos
from mmcos.folders.annotations.shapes import Shape, as_points, decode_runs, ellipse, rectangle, turned
from mmcos.folders.walking import is_picture


class _Region(TypedDict, total=False):
    id: str
    type: str
    from_name: str
    original_width: int
    original_height: int
    value: dict[str, list]


def read_label_studio(export: Export, photos: Photos) -> Labelled:
    claims = [claim for path in export.of('Label Studio JSON') for claim in _claims(path, photos)]
    return settle('Label Studio', claims, photos)


def _claims(path: Path, photos: Photos) -> Iterator[Claim]:
    """One for each annotation that was submitted. A task that has none leaves its photo unlabelled."""
    with malformed(path):
        for task in json.loads(read_text(path)):
            pictures = (str(value) for value in task['data'].values() if is_picture(Path(str(value))))
            written = next(pictures, None) or task['data']['image']
            for annotation in task.get('annotations', []):
                if not annotation.get('was_cancelled'):
                    regions = _regions(annotation['result'])
                    sizes = (stated_frame(r['original_height'], r['original_width']) for r in regions)
                    yield (
                        written,
                        Item(path, path, list(map(_shape, regions)), photos.split(path), next(sizes, None)),
                    )


def _regions(results: list[_Region]) -> list[_Region]:
    """A region's shape, its label and any remarks on it may be separate results of one id."""
    regions: dict[object, _Region] = {}
    for index, result in enumerate(results):
        if 'original_width' in result:
            region = regions.setdefault(result.get('id', index), result)
            region['value'] = region['value'] | result['value']
    return list(regions.values())


def _shape(region: _Region) -> Shape:
    value = region['value']
    labels = next((names for key, names in value.items() if key.endswith('labels') and names), None)
    shape = partial(Shape, str(labels[0]) if labels else region['from_name'])

    def pixels(*numbers: object) -> np.ndarray:
        return as_points(numbers) * as_points([region['original_width'], region['original_height']]) / 100

    if 'rle' in value:
        return shape(paint=partial(_paint_brush, value['rle']))
    if 'points' in value:
        return shape('area', [pixels(*value['points'])])
    if 'x' not in value:
        raise ValueError(f'it has a shape of the unknown type {region["type"]!r}')
    place, degrees = pixels(value['x'], value['y']), float(str(value.get('rotation') or 0))
    if 'radiusX' in value:  # its place is its centre, and a box's is a corner
        return shape(
            'area', [turned(place + ellipse(pixels(value['radiusX'], value['radiusY'])), degrees, place)]
        )
    if 'height' in value:
        corners = np.vstack([place, place + pixels(value['width'], value['height'])])
        return shape('box', [turned(rectangle(corners), degrees, place)])
    return shape('line', [place])


def _paint_brush(packed: list[int], canvas: Image.Image, level: int) -> None:
    """The RGBA values of the whole photo, in blocks that repeat one value or list several. Alpha is the paint."""
    bits = io.StringIO(''.join(f'{byte:08b}' for byte in packed))

    def take(count: int) -> int:
        return int(bits.read(count), 2)

    total, depth, sizes = take(32), take(5) + 1, [take(4) + 1 for _ in range(4)]
    counts, done = [0], 0
    while done < total:
        repeats, length = take(1), take(sizes[take(2)]) + 1
        for step in [length] if repeats else [1] * length:
            is_paint, alphas = take(depth) > 0, (done + step) // 4 - done // 4
            if alphas and is_paint == len(counts) % 2:
                counts.append(0)
            counts[-1] += alphas
            done += step
    top, rows = decode_runs(counts, canvas.height, canvas.width)
    canvas.paste(level, (0, top), Image.fromarray(rows))
