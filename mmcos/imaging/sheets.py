"""Small pictures side by side, with their captions."""

import io
import textwrap
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from mmcos.imaging.fonts import drawable
from mmcos.imaging.resizing import shrink

_GAP = 4
_PAPER, _EDGE, _INK, MARK = (255, 255, 255), (200, 200, 200), (28, 33, 40), (0, 255, 200)
_font = lru_cache(16)(ImageFont.truetype)


class Tile(NamedTuple):
    picture: np.ndarray  # uint8, grey or RGB
    caption: Sequence[str] = ()  # lines below it, which run on beneath the tiles after it that have none


def marked(photo: np.ndarray, mask: np.ndarray, side: int) -> np.ndarray:
    """A reduced photo with its boolean mask tinted and outlined, where a shifted or inverted mask shows."""
    small = shrink(photo, side)
    # Any coverage counts, and the outline lies outside, so that a hairline crack survives the reduction.
    inside = shrink(mask * np.uint8(255), side) > 0
    small[inside] = 0.75 * small[inside] + 0.25 * np.array(MARK)
    small[(cv2.dilate(inside.view(np.uint8), np.ones((3, 3), np.uint8)) > 0) & ~inside] = MARK
    return small


def draw_sheet(rows: Sequence[Sequence[Tile]], side: int, titles: Sequence[str] = ()) -> np.ndarray:
    """RGB. Each picture is scaled until its longer side is `side`, and `titles` head the columns."""
    size = max(side // 18, 11)
    line, half = round(1.3 * size), _GAP // 2
    pictures = [[_scaled(tile.picture, side) for tile in row] for row in rows]
    pitch = max(side // 2, *(picture.width for row in pictures for picture in row)) + _GAP
    headings = [_wrapped(title, pitch, size) for title in titles]
    top = line * max(map(len, headings), default=0) + half
    heights = [max(picture.height for picture in row) for row in pictures]
    captions = [max(len(tile.caption) for tile in row) for row in rows]
    # Half a line more ties a caption to the picture above it.
    steps = [height + _GAP + (lines and lines * line + line // 2) for height, lines in zip(heights, captions)]
    sheet = Image.new('RGB', (pitch * max(map(len, rows)), top + sum(steps)), _PAPER)
    draw = ImageDraw.Draw(sheet)
    for column, lines in enumerate(headings):
        for number, text in enumerate(reversed(lines), 1):
            _write(
                draw, (column + 0.5) * pitch - _length(text, size) / 2, top - half - number * line, text, size
            )
    for row, scaled, height, step in zip(rows, pictures, heights, steps):
        right = sheet.width
        for column in reversed(range(len(row))):
            picture, left, bottom = scaled[column], column * pitch + half, top + height
            x, y = column * pitch + (pitch - picture.width) // 2, bottom - picture.height
            draw.rectangle((x - 1, y - 1, x + picture.width, bottom), outline=_EDGE)
            sheet.paste(picture, (x, y))
            for number, text in enumerate(row[column].caption):
                # The end of a name is what tells it from its neighbours.
                while len(text) > 1 and _length(text, size) > right - left - _GAP:
                    text = '…' + text[2:]
                _write(draw, left, bottom + half + number * line, text, size)
            right = left if row[column].caption else right
        top += step
    return np.asarray(sheet)


def to_jpeg(sheet: np.ndarray) -> bytes:
    """With full colour, which thin outlines need."""
    Image.fromarray(sheet).save(file := io.BytesIO(), 'JPEG', quality=80, subsampling='4:4:4')
    return file.getvalue()


def _scaled(picture: np.ndarray, side: int) -> Image.Image:
    """An enlarged picture keeps its pixels sharp."""
    image = Image.fromarray(shrink(picture, side))
    width, height = (max(round(length * side / max(image.size)), 1) for length in image.size)
    return image.resize((width, height), Image.Resampling.NEAREST)


def _runs(text: str, size: int) -> list[tuple[str, ImageFont.FreeTypeFont]]:
    """The parts of a text that each take one font, since Pillow falls back on no other."""
    runs = groupby(zip(*drawable(text)), key=lambda letter: letter[1])
    return [(''.join(letter for letter, _ in run), _font(file, size)) for file, run in runs]


def _length(text: str, size: int) -> float:
    return sum(font.getlength(run) for run, font in _runs(text, size))


def _write(draw: ImageDraw.ImageDraw, x: float, top: float, text: str, size: int) -> None:
    for run, font in _runs(text, size):
        draw.text((x, top + size), run, _INK, font, 'ls')
        x += font.getlength(run)


def _wrapped(text: str, width: int, size: int) -> list[str]:
    text = drawable(text)[0]
    widest = max([0.62 * size, *(_length(letter, size) for letter in text if not letter.isascii())])
    return textwrap.wrap(text, int(width / widest))
