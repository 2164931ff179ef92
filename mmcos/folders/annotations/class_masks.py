"""Masks that give each class a colour, a palette index or a grey value, as Pascal VOC does."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from mmcos.errors import MmcosError
from mmcos.folders.annotations.items import BACKGROUND, VOID, Shape, malformed, read_text
from mmcos.imaging.decoding import JPEG_SUFFIXES, decode
from mmcos.imaging.mask_values import grey_if_possible
from mmcos.imaging.masks import aligned

_MAX_CLASSES = 256
_VOID_COLOUR = '224,224,192'


@dataclass
class ClassTable:
    by_value: dict[int, str] = field(default_factory=dict)
    by_colour: dict[str, str] = field(default_factory=dict)


def read_class_table(files: Sequence[Path]) -> ClassTable:
    """The names in CVAT's `labelmap.txt`, labelme's `class_names.txt` or Roboflow's `_classes.csv`."""
    table = ClassTable()
    for path in files:
        if path.name not in ('labelmap.txt', 'class_names.txt', '_classes.csv'):
            continue
        lines = [line.strip() for line in read_text(path).splitlines()]
        lines = [line for line in lines if line and not line.startswith('#')]
        with malformed(path):
            if path.suffix == '.txt':
                for value, line in enumerate(lines):
                    name, colour, *_ = *line.rsplit(':', 3), ''
                    table.by_value[value] = name
                    if colour:
                        table.by_colour[colour.replace(' ', '')] = name
            elif lines and lines[0].lower().startswith('pixel value'):
                table.by_value |= {int(value): name.strip() for value, name in csv.reader(lines[1:])}
    return table


def class_shapes(path: Path, image: Path, table: ClassTable) -> list[Shape]:
    """One shape for each class in a mask. A class with no name is called by its number, or as `R,G,B`."""
    codes, colours, _ = _read_codes(path)
    if path.suffix.lower() in JPEG_SUFFIXES or len(colours) > _MAX_CLASSES:
        raise MmcosError(f'{path} has no exact classes: it is soft, or was saved as JPEG')
    shapes = []
    for code, (value, colour) in colours.items():
        label = table.by_colour.get(colour) or table.by_value.get(-1 if value is None else value)
        if label is None and (value == 0 or colour == '0,0,0'):
            label = BACKGROUND
        elif label is None and colour == _VOID_COLOUR:
            label = VOID
        elif label is None and table.by_value and value != 255 and (table.by_colour or value is not None):
            raise MmcosError(f'{path} holds {colour or value}, which its list of classes does not name')
        elif value == 0 and colour not in table.by_colour:
            label = BACKGROUND  # whatever the list calls it
        label = label or (colour if value is None else str(value))
        shapes.append(Shape(label, partial(_paint, path, image, code)))
    return shapes


def is_colour_coded(path: Path) -> bool:
    """Whether a mask has a few exact colours on black, so that all of them can be taken for objects."""
    _, colours, _ = _read_codes(path)
    shown = {colour for _, colour in colours.values()}
    coloured = any(len(set(colour.split(','))) > 1 for colour in shown)
    return coloured and '0,0,0' in shown and len(shown) <= 32


def _read_codes(path: Path) -> tuple[np.ndarray, dict[int, tuple[int | None, str]], int]:
    """A number for each pixel, each number's value and colour where it has them, and the orientation."""
    decoded = decode(path)
    pixels = decoded.pixels
    if pixels.ndim == 3:
        colours = pixels[..., : 3 if pixels.shape[2] > 2 else 1]
        if pixels.shape[2] in (2, 4) and pixels[..., -1].any():
            colours = colours * (pixels[..., -1:] > 0)
        pixels = grey_if_possible(colours)
    found: dict[int, tuple[int | None, str]] = {}
    if pixels.ndim == 3:
        pixels = pixels.astype(np.int32) @ np.array([65536, 256, 1], np.int32)
        for code in np.unique(pixels)[: _MAX_CLASSES + 1].tolist():
            found[code] = None, f'{code >> 16},{code >> 8 & 255},{code & 255}'
        return pixels, found, decoded.orientation
    for code in np.unique(pixels).tolist():
        colour = [code] * 3 if decoded.palette is None else decoded.palette[code, :3]
        found[code] = int(code), ','.join(map(str, colour))
    return pixels, found, decoded.orientation


def _paint(path: Path, image: Path, code: int, canvas: Image.Image, level: int) -> None:
    codes, _, orientation = _read_codes(path)
    canvas.paste(level, mask=Image.fromarray(aligned(codes == code, orientation, path, image)))
