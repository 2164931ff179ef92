"""What the values of a mask mean."""

from pathlib import Path

import cv2
import numpy as np

from mmcos.errors import MmcosError, name_some
from mmcos.imaging.decoding import Decoded
from mmcos.imaging.reading import to_8_bit

_THRESHOLD = 128
# How far compression and feathering move a flat area from its level, of 255.
_TOLERANCE = 32
_MAX_EXACT_LABELS = 8
_MIN_AREA = 9
_REMEDY = 'save the object as 255 and the rest as 0'


def values_of(decoded: Decoded, path: Path) -> np.ndarray:
    """HxW, or HxWx3 for a mask in colour, with palette and alpha resolved."""
    pixels = decoded.pixels
    if decoded.palette is not None:
        count = len(decoded.palette)
        used = np.flatnonzero(cv2.calcHist([pixels], [0], None, [count], [0, count]))
        if len(used) <= 2:
            return _two_indices(pixels, used, decoded.palette[used])
        pixels = decoded.palette[pixels]
    if pixels.ndim == 2:
        return pixels
    if pixels.shape[2] in (2, 4):
        pixels, alpha = pixels[..., :-1], pixels[..., -1]
        if alpha.min() != alpha.max():
            painted = pixels[alpha > 0]
            if (painted == painted[:1]).all():  # one paint on a clear layer
                return alpha
            pixels = pixels * (alpha > alpha.max() / 2)[..., None]
    first = pixels[..., 0]
    grey = all(np.array_equal(first, pixels[..., channel]) for channel in range(1, pixels.shape[2]))
    return np.ascontiguousarray(first) if grey else pixels


def foreground(values: np.ndarray, path: Path) -> np.ndarray:
    """Zero and one other value: that value. Anything else: above 128 of 255, unless that would misread it."""
    level = values if values.ndim == 2 else _brightest(values)
    top = level.max()
    marked = level != 0
    count = np.count_nonzero(marked)
    if count == 0:
        return marked
    if values.ndim == 2:
        one_value = np.count_nonzero(level == top) == count
    else:
        one_value = (values[marked] == values[marked][0]).all()
    # A mask of one flat value is full only if that value could be a label; dim grey is a mistake.
    if one_value and (count < marked.size or top == 1 or top >= _THRESHOLD):
        return marked

    if values.dtype.kind == 'f' and 1.01 < top <= 255:
        values = values / 255
    colours = np.atleast_3d(to_8_bit(values, str(path)))
    brightness = _brightest(colours)
    low, high = int(brightness.min()), int(brightness.max())
    if high <= _THRESHOLD:
        raise MmcosError(
            f'{path} would be read as empty: it holds {name_some(np.unique(level), 5)}, '
            f'which are too dark or are several classes; {_REMEDY}'
        )
    if low > _THRESHOLD and np.ptp(colours, axis=(0, 1)).max() > _TOLERANCE:
        raise MmcosError(f'{path} has no dark background; {_REMEDY}')
    if classes := _classes(colours, background=low if low <= _THRESHOLD else 0):
        raise MmcosError(
            f'{path} looks like several classes, with areas of {name_some(classes, 5)}; {_REMEDY}'
        )
    if np.count_nonzero((brightness > low + _TOLERANCE) & (brightness < high - _TOLERANCE)) > marked.size / 2:
        raise MmcosError(f'{path} looks like a photo, not a mask: most of it is neither dark nor bright')
    return brightness > _THRESHOLD


def _two_indices(indices: np.ndarray, used: np.ndarray, colours: np.ndarray) -> np.ndarray:
    # Optimisers reorder a palette, so an entry that is clear or black is the background at any index.
    for blank in (~colours[:, 3:].any(axis=1) & (colours.shape[1] == 4), ~colours[:, :3].any(axis=1)):
        if blank.sum() == 1:
            return indices != int(used[blank][0])
    return np.ones(indices.shape, bool) if colours.min() == 255 and len(used) == 1 else indices


def _brightest(colours: np.ndarray) -> np.ndarray:
    # Many times faster than `max` over a short last axis.
    return np.maximum.reduce([colours[..., channel] for channel in range(colours.shape[2])])


def _classes(colours: np.ndarray, background: int) -> list[object]:
    """The values that fill areas of their own, unless all are one bright object. Soft edges fill none."""
    channels = colours.shape[2]
    # One number per colour; float32 holds 24 bits exactly.
    code = colours[..., 0] if channels == 1 else colours @ np.array([65536, 256, 1], np.float32)
    neighbours = np.ones((3, 3), np.uint8)
    peak = cv2.dilate(code, neighbours) == code
    codes, counts = np.unique(code[code > 0], return_counts=True)
    # Among a few exact labels, a hairline is a class, and so is a value of 1. Among many, both are noise.
    exact = len(codes) < _MAX_EXACT_LABELS
    own = peak if exact else peak & (cv2.erode(code, neighbours) == code)
    own_codes, own_counts = np.unique(code[own & (code > 0)], return_counts=True)
    solid = own_codes[own_counts >= np.maximum(_MIN_AREA, counts[np.searchsorted(codes, own_codes)] / 2)]
    areas = np.array([list(int(value).to_bytes(channels, 'big')) for value in solid], int).reshape(
        -1, channels
    )
    areas = areas[areas.max(axis=1) > background + (0 if exact else _TOLERANCE)]
    if len(areas) == 0 or (
        areas.max(axis=1).min() > _THRESHOLD and np.ptp(areas, axis=0).max() <= _TOLERANCE
    ):
        return []
    return [area[0] if channels == 1 else tuple(area) for area in areas.tolist()]
