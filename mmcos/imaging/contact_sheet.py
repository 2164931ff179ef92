"""Many pairs on one page, where a shifted or inverted mask shows at a glance."""

import cv2
import numpy as np
from PIL import Image, ImageDraw

_TILE, _CAPTION, _GAP, _COLUMNS = 192, 28, 6, 8
_PAPER, _INK, _MARK = (24, 24, 24), (225, 225, 225), (0, 255, 200)


def draw_tile(image: np.ndarray, mask: np.ndarray, captions: tuple[str, str]) -> np.ndarray:
    """A reduced image with its foreground tinted and outlined, above two lines of text."""
    scale = _TILE / max(image.shape[:2])
    size = (max(1, round(image.shape[1] * scale)), max(1, round(image.shape[0] * scale)))
    small = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    # Any coverage counts, so that a hairline crack survives the reduction.
    marked = cv2.resize(mask.view(np.uint8) * np.uint8(255), size, interpolation=cv2.INTER_AREA) > 0
    small[marked] = 0.75 * small[marked] + 0.25 * np.array(_MARK)
    small[(cv2.dilate(marked.view(np.uint8), np.ones((3, 3), np.uint8)) > 0) & ~marked] = _MARK

    tile = Image.new('RGB', (_TILE, _TILE + _CAPTION), _PAPER)
    tile.paste(Image.fromarray(small), ((_TILE - size[0]) // 2, _TILE - size[1]))
    draw = ImageDraw.Draw(tile)
    for row, text in enumerate(captions):
        # The end of a name is what tells it from its neighbours.
        while draw.textlength(text) > _TILE:
            text = '...' + text[4:]
        draw.text((0, _TILE + 2 + 12 * row), text, _INK)
    return np.asarray(tile)


def arrange(tiles: list[np.ndarray]) -> np.ndarray:
    height, width = _TILE + _CAPTION + _GAP, _TILE + _GAP
    rows, columns = -(-len(tiles) // _COLUMNS), min(len(tiles), _COLUMNS)
    sheet = np.full((rows * height + _GAP, columns * width + _GAP, 3), _PAPER, np.uint8)
    for index, tile in enumerate(tiles):
        top, left = _GAP + index // _COLUMNS * height, _GAP + index % _COLUMNS * width
        sheet[top : top + tile.shape[0], left : left + tile.shape[1]] = tile
    return sheet
