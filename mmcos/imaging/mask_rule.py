"""What the values of a mask mean."""

from functools import partial
from pathlib import Path

import cv2
import numpy as np

from mmcos.errors import MmcosError, name_some
from mmcos.imaging.decoding import JPEG_SUFFIXES
from mmcos.imaging.reading import to_8_bit

# How far compression and feathering move a flat area from its level, of 255.
TOLERANCE = 32
MAX_LABELS = 8
_THRESHOLD = 128
_MIN_AREA = 9
# Loading looks for other classes at every fourth pixel of every fourth row.
_STEP = 4
_REMEDY = 'save the object as 255 and the rest as 0'


def foreground(values: np.ndarray, path: Path, thorough: bool) -> np.ndarray:
    """Zero and one other value: that value. Anything else is thresholded, unless that would misread it."""
    level = values if values.ndim == 2 else brightest(values)
    top = level.max()
    marked = level != 0
    count = np.count_nonzero(marked)
    if count == 0:
        return marked
    one_value = np.count_nonzero(level == top) == count
    if one_value and values.ndim == 3:
        one_value = (values[marked] == values[marked][0]).all()
    # A mask of one flat value is full only if that value could be a label; dim grey is a mistake.
    if one_value and (count < marked.size or top == 1 or top >= _THRESHOLD):
        return marked
    if values.dtype.kind == 'f' and 1.01 < top <= 255:
        values = values / 255
    try:
        colours = np.atleast_3d(to_8_bit(values, str(path)))
        return _thresholded(colours, level, path.suffix.lower() in JPEG_SUFFIXES, thorough)
    except _Misread as cause:
        pick = ', or pick the classes with `mmcos prepare --classes`' if 'classes' in str(cause) else ''
        raise MmcosError(f'{path} {cause}; {_REMEDY}{pick}') from None


def brightest(colours: np.ndarray) -> np.ndarray:
    # Many times faster than `max` over a short last axis.
    return np.maximum.reduce([colours[..., channel] for channel in range(colours.shape[-1])])


def border_share(mask: np.ndarray) -> float:
    return float(np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]]).mean())


def colour_codes(colours: np.ndarray) -> np.ndarray:
    """One number for each 8-bit colour; float32 holds 24 bits exactly."""
    return colours[..., 0] if colours.shape[-1] == 1 else colours @ np.array([65536, 256, 1], np.float32)


class _Misread(Exception):
    """Why the threshold would give a wrong mask."""


def _thresholded(colours: np.ndarray, stored: np.ndarray, lossy: bool, thorough: bool) -> np.ndarray:
    brightness = brightest(colours)
    counts = cv2.calcHist([brightness], [0], None, [256], [0, 256]).ravel()
    levels = np.flatnonzero(counts)
    low, high = int(levels[0]), int(levels[-1])
    on_black = colours.shape[2] == 3 and low <= TOLERANCE and high > 2 * TOLERANCE
    paint = _typical(colours[brightness > high // 2]) if on_black else np.zeros(1)
    # Grey keeps the benchmarks' threshold. A colour, such as labelme's dark red, ends where it is half gone.
    threshold = int(paint.max() + 1) // 2 if np.ptp(paint) > TOLERANCE else _THRESHOLD
    if high <= threshold:
        raise _Misread(
            f'would be read as empty: it holds {name_some(np.unique(stored), 5)}, '
            'which are too dark or are several classes'
        )
    mask = brightness > threshold
    if _on_light_ground(colours, mask):
        raise _Misread('has no dark background')
    background = low if low <= threshold else 0
    lossy = lossy or bool(counts[high - 2 : high].any())  # 254 beside 255: it has once been a JPEG
    classes_at = partial(_classes, colours, background, threshold, lossy)
    suspect = thorough or (len(levels) <= MAX_LABELS and not lossy) or classes_at(_STEP)
    if suspect and (classes := classes_at(1)):
        raise _Misread(f'looks like several classes, with areas of {name_some(classes, 5)}')
    if counts[low + TOLERANCE + 1 : max(high - TOLERANCE, 0)].sum() > mask.size / 2:
        raise _Misread('looks like a photo, not a mask: most of it is neither dark nor bright')
    if on_black and _has_other_hue(colours, brightness > 2 * TOLERANCE, paint):
        raise _Misread('looks like several classes, in more than one colour')
    return mask


def _on_light_ground(colours: np.ndarray, mask: np.ndarray) -> bool:
    """Whether this is paint on paper. Black on white cannot be told from a large object."""
    if border_share(mask) <= 0.5:
        return False
    if mask.all():
        return bool(np.ptp(colours, axis=(0, 1)).max() > TOLERANCE)
    light, dark = np.median(colours[mask], axis=0), np.median(colours[~mask], axis=0)
    # The dark side of a soft mask that is nearly full is grey too, but it is not flat.
    solid = np.ptp(dark) > TOLERANCE or (colours[~mask] == dark).mean() > 0.5
    return bool(light.min() > _THRESHOLD and dark.max() > TOLERANCE and solid)


def _typical(colours: np.ndarray) -> np.ndarray:
    """The one of NxC colours that is nearest to their median."""
    sample = colours[:: len(colours) // 10_000 + 1].astype(float)
    return sample[np.abs(sample - np.median(sample, axis=0)).sum(axis=1).argmin()]


def _has_other_hue(colours: np.ndarray, marked: np.ndarray, paint: np.ndarray) -> bool:
    """Whether a patch is no shade of the paint. JPEG leaves a thin fringe of false colour, which is no patch."""
    shades = np.outer(colours[marked] @ paint / (paint @ paint), paint)
    other = np.zeros(marked.shape, np.uint8)
    other[marked] = brightest(np.abs(colours[marked] - shades)) > max(paint.max() / 2, 48)
    return bool(other.any() and cv2.erode(other, np.ones((3, 3), np.uint8)).any())


def _classes(colours: np.ndarray, background: int, threshold: int, lossy: bool, step: int) -> list[object]:
    """The values that fill areas of their own, unless all are one bright object. Soft edges fill none."""
    height, width, channels = colours.shape
    padded = np.pad(colour_codes(colours), 1, 'edge')
    code = padded[1:-1:step, 1:-1:step]
    around = [padded[y : y + height : step, x : x + width : step] for y in range(3) for x in range(3)]
    codes, counts = np.unique(code[code > 0], return_counts=True)
    own = np.maximum.reduce(around) == code
    # Among a few values, 1 may be a class, and so may a hairline unless JPEG has rung. Among many, both are noise.
    few = len(codes) < MAX_LABELS
    if lossy or not few:
        own &= np.minimum.reduce(around) == code
    own_codes, own_counts = np.unique(code[own & (code > 0)], return_counts=True)
    least = np.maximum(_MIN_AREA / step**2, counts[np.searchsorted(codes, own_codes)] / 2)
    solid = [list(int(value).to_bytes(channels, 'big')) for value in own_codes[own_counts >= least]]
    areas = np.array(solid, int).reshape(-1, channels)
    areas = areas[areas.max(axis=1) > background + (0 if few else TOLERANCE)]
    if len(areas) == 0 or (areas.max(axis=1).min() > threshold and np.ptp(areas, axis=0).max() <= TOLERANCE):
        return []
    return [area[0] if channels == 1 else tuple(area) for area in areas.tolist()]
