"""Weighted F-measure (Margolin et al., CVPR 2014), computed only where the object has an effect."""

import cv2
import numpy as np

from mmcos.scoring.levels import EPS

# A false positive at distance d weighs 2 - 2 ** (-d / 5). Calling that 2 beyond 100 pixels moves the
# score by at most 2 ** -20 / 8, or 1.2e-7.
_HALVING_DISTANCE = 5
_REACH = 100
_RADIUS = 3
_SIDE = 2 * _RADIUS + 1
_GAUSSIAN = cv2.getGaussianKernel(_SIDE, 5)
_SQUARE = np.ones((_SIDE, _SIDE), np.uint8)
# The window's corner is sqrt(18) away, so a nearest pixel can be 4 rows or columns off.
_SEARCH = 4


def _offsets_by_distance() -> np.ndarray:
    """[squared distance, candidate, (row, column)], leftmost then topmost first: SciPy's order of ties."""
    span = range(-_SEARCH, _SEARCH + 1)
    table = np.zeros((2 * _RADIUS**2 + 1, 8, 2), np.intp)
    for squared, candidates in enumerate(table):
        ring = [(row, column) for column in span for row in span if row**2 + column**2 == squared]
        if ring:
            candidates[: len(ring)] = ring
    return table


_OFFSETS = _offsets_by_distance()


def weighted_f(prediction: np.ndarray, mask: np.ndarray, values: np.ndarray, off_object: np.ndarray) -> float:
    """Score a uint8 prediction against a uint8 0/1 mask.

    `values` holds the stretched value of each level, and `off_object` the level counts outside the mask.
    """
    area = mask.size - int(off_object.sum())
    if not area:
        return 0.0
    near = _around(mask, _REACH)
    prediction, mask = prediction[near], mask[near]
    distance = _distance_to(mask)
    close = _around(mask, _RADIUS)
    hits = area - _misses(prediction[close], mask[close], distance[close], values)

    relief = np.exp2(np.multiply(distance, -1 / _HALVING_DISTANCE, out=distance), out=distance)
    relief *= cv2.LUT(prediction, values.astype(np.float32))
    relief[close][mask[close].view(bool)] = 0
    false_alarms = 2 * float(off_object @ values) - cv2.sumElems(relief)[0]
    # The harmonic mean of recall, hits / area, and precision, hits / (hits + false_alarms).
    return max(2 * hits / (area + hits + false_alarms + EPS), 0.0)


def _around(mask: np.ndarray, margin: int) -> tuple[slice, slice]:
    left, top, width, height = cv2.boundingRect(mask)
    rows = slice(max(top - margin, 0), top + height + margin)
    return rows, slice(max(left - margin, 0), left + width + margin)


def _distance_to(mask: np.ndarray) -> np.ndarray:
    # Intel's version, which OpenCV picks for some sizes and thread counts, is slower and rounds
    # differently. The switch belongs to the calling thread.
    previous = cv2.ipp.useIPP()
    cv2.ipp.setUseIPP(False)
    try:
        distance = cv2.distanceTransform(mask ^ 1, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    finally:
        cv2.ipp.setUseIPP(previous)
    # Past this, the weights would be subnormal floats, which are slow.
    return np.minimum(distance, 4 * _REACH, out=distance)


def _misses(prediction: np.ndarray, mask: np.ndarray, distance: np.ndarray, values: np.ndarray) -> float:
    """The error summed over the object, each pixel's lowered to its neighbourhood's where that is less."""
    # The padding keeps every offset inside the array.
    inside, levels = (
        cv2.copyMakeBorder(array, _SEARCH, _SEARCH, _SEARCH, _SEARCH, cv2.BORDER_CONSTANT)
        for array in (mask, prediction)
    )
    stride = inside.shape[1]

    # Background takes the error of the nearest object pixel, but the blur sees only this rim of it.
    rim = np.flatnonzero((cv2.dilate(mask, _SQUARE) ^ mask).view(bool))
    rows, columns = np.divmod(rim, mask.shape[1])
    squared = np.rint(distance[rows, columns] ** 2).astype(np.intp)
    rim = (rows + _SEARCH) * stride + columns + _SEARCH
    offsets = _OFFSETS @ (stride, 1)
    first = inside.take(offsets.take(squared, axis=0) + rim[:, None]).view(bool).argmax(axis=1)
    levels.put(rim, levels.take(rim + offsets[squared, first]))

    error = cv2.LUT(levels[_SEARCH:-_SEARCH, _SEARCH:-_SEARCH], (1 - values).astype(np.float32))
    blurred = cv2.sepFilter2D(error, -1, _GAUSSIAN, _GAUSSIAN, borderType=cv2.BORDER_CONSTANT)
    np.minimum(error, blurred, out=error)
    error *= mask
    return cv2.sumElems(error)[0]
