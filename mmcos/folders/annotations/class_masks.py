"""Masks that give each class a colour, a palette index or a grey value, as Pascal VOC does."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from PIL import Image

from mmcos.errors import MmcosError
from mmcos.folders.annotations.formats import malformed, read_text
from mmcos.folders.annotations.items import BACKGROUND, VOID, colour_label
from mmcos.folders.annotations.shapes import Shape, paste
from mmcos.imaging.decoding import JPEG_SUFFIXES, decode
from mmcos.imaging.masks import classes_of

TABLE_NAMES = ('labelmap.txt', 'class_names.txt', '_classes.csv')
_MAX_CLASSES = 256
_BLACK, _VOID_COLOUR = '0,0,0', '224,224,192'


@dataclass
class ClassTable:
    by_value: dict[int, str] = field(default_factory=dict)
    by_colour: dict[str, str] = field(default_factory=dict)


def read_class_table(files: Sequence[Path]) -> ClassTable:
    """The names in CVAT's `labelmap.txt`, labelme's `class_names.txt` or Roboflow's `_classes.csv`."""
    table = ClassTable()
    for path in files:
        if path.name not in TABLE_NAMES:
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
            elif headers := [n for n, line in enumerate(lines) if 'pixel value' in line.lower()]:
                table.by_value |= _read_columns(lines[headers[0] :])
    return table


def _read_columns(lines: list[str]) -> dict[int, str]:
    """A spreadsheet may have saved them again, with another separator or more columns."""
    rows = csv.reader(lines, delimiter=max(',;\t', key=lines[0].count), skipinitialspace=True)
    header = [name.strip().lower() for name in next(rows)]
    cells = (dict(zip(header, row)) for row in rows if any(row))
    return {int(row['pixel value']): row['class'].strip() for row in cells}


def class_shapes(path: Path, table: ClassTable) -> list[Shape]:
    """One shape for each class in a mask. A class with no name is called by its number, or as `R,G,B`."""
    _, classes = classes_of(decode(path), _MAX_CLASSES + 1)
    if path.suffix.lower() in JPEG_SUFFIXES or len(classes) > _MAX_CLASSES:
        raise MmcosError(f'{path} has no exact classes: it is soft, or was saved as JPEG')
    # Optimisers reorder a palette, so without a table its one black entry is the background at any index.
    is_reordered = not table.by_value and [colour for _, colour in classes.values()].count(_BLACK) == 1
    shapes = []
    for code, (value, colour) in classes.items():
        label = table.by_colour.get(colour) or table.by_value.get(-1 if value is None else value)
        if value == 0 and colour not in table.by_colour:
            label = colour_label(colour) if is_reordered and colour != _BLACK else BACKGROUND
        elif label is None and colour in (_BLACK, _VOID_COLOUR):
            label = BACKGROUND if colour == _BLACK else VOID
        elif label is None and table.by_value and value != 255 and (table.by_colour or value is not None):
            raise MmcosError(f'{path} holds {colour or value}, which its list of classes does not name')
        label = label or (colour_label(colour) if value is None else str(value))
        shapes.append(Shape(label, paint=partial(_paint, path, code)))
    return shapes


def is_colour_coded(path: Path) -> bool:
    """Whether a mask has a few exact colours on black, so that all of them can be taken for objects."""
    shown = {colour for _, colour in classes_of(decode(path), _MAX_CLASSES)[1].values()}
    return any(',' in colour_label(colour) for colour in shown) and _BLACK in shown and len(shown) <= 32


def _paint(path: Path, code: float, canvas: Image.Image, level: int) -> None:
    with malformed(path):
        paste(classes_of(decode(path), 0)[0] == code, canvas, level)
