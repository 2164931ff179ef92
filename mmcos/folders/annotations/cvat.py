"""CVAT for images: one XML file for many images. No other export of CVAT's that we read keeps polylines."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element, fromstring

import numpy as np
from PIL import Image

from mmcos.folders.annotations.claims import Claim, settle
from mmcos.folders.annotations.formats import Export, malformed, read_text
from mmcos.folders.annotations.items import Item, Labelled, is_no_object, stated_frame
from mmcos.folders.annotations.photos import Photos
from mmcos.folders.annotations.shapes import Shape, as_points, decode_runs, ellipse, rectangle, turned
from mmcos.folders.naming import split_of


def read_cvat(export: Export, photos: Photos) -> Labelled:
    claims = [claim for path in export.of('CVAT XML') for claim in _claims(path, photos)]
    return settle('CVAT', claims, photos)


def _claims(path: Path, photos: Photos) -> Iterator[Claim]:
    with malformed(path):
        for image in fromstring(read_text(path)).findall('image'):
            drawn = sorted(image, key=lambda element: int(element.get('z_order', 0)))
            shapes = [_shape(element) for element in drawn if element.tag != 'tag']
            subset = image.get('subset', '')  # in a project, whose photos lie in a folder of this name
            frame = stated_frame(image.get('height'), image.get('width'))
            item = Item(path, path, shapes, split_of(subset) or photos.split(path), frame)
            yield f'{subset}/{image.attrib["name"]}' if subset else image.attrib['name'], item


def _shape(element: Element) -> Shape:
    label, degrees = element.attrib['label'].strip(), float(element.get('rotation', 0))
    shape = partial(Shape, label, erases=is_no_object(label))

    def numbers(*names: str) -> np.ndarray:
        return as_points([element.attrib[name] for name in names])

    if element.tag in ('polygon', 'polyline', 'points'):
        points = as_points([pair.split(',') for pair in element.attrib['points'].split(';')])
        parts = list(points[:, None]) if element.tag == 'points' else [points]
        return shape('area' if element.tag == 'polygon' else 'line', parts)
    if element.tag == 'mask':
        return shape(paint=partial(_paint_mask, element))
    if element.tag == 'ellipse':
        centre, radii = numbers('cx', 'cy', 'rx', 'ry')
        return shape('area', [turned(centre + ellipse(radii), degrees, centre)])
    if element.tag == 'box':
        corners = numbers('xtl', 'ytl', 'xbr', 'ybr')
        return shape('box', [turned(rectangle(corners), degrees, corners.mean(axis=0))])
    if element.tag in ('cuboid', 'skeleton'):
        return shape('box')
    raise ValueError(f'it has a shape of the unknown type {element.tag!r}')


def _paint_mask(element: Element, canvas: Image.Image, level: int) -> None:
    left, top, width, height = (int(element.attrib[name]) for name in ('left', 'top', 'width', 'height'))
    if not (0 < width <= 2 * canvas.width and 0 < height <= 2 * canvas.height):
        raise ValueError(
            f'it has a mask of {width} x {height} on an image of {canvas.width} x {canvas.height}'
        )
    first, rows = decode_runs([int(count) for count in element.attrib['rle'].split(',')], height, width)
    canvas.paste(level, (left, top + first), Image.fromarray(rows))
