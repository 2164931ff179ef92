"""S-measure (Fan et al., ICCV 2017), from the histograms of four quadrants."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from mmcos.scoring.levels import EPS, count_levels


class Quadrant(NamedTuple):
    rows: slice
    columns: slice
    everywhere: np.ndarray  # Level counts of the prediction,
    on_object: np.ndarray  # and of its pixels inside the mask.


def split_at_centroid(prediction: np.ndarray, mask: np.ndarray) -> list[Quadrant]:
    """Cut a uint8 prediction in four at the centroid of a uint8 0/1 mask."""
    row, column = _cut(mask, axis=1), _cut(mask, axis=0)
    quadrants = []
    for rows in (slice(0, row), slice(row, None)):
        for columns in (slice(0, column), slice(column, None)):
            part, truth = prediction[rows, columns], mask[rows, columns]
            # A centroid in the last row or column leaves nothing beyond it.
            if part.size:
                left, top, width, height = cv2.boundingRect(truth)
                box = np.s_[top : top + height, left : left + width]
                on_object = count_levels(part[box], truth[box])
                quadrants.append(Quadrant(rows, columns, count_levels(part), on_object))
    return quadrants


def s_measure(quadrants: list[Quadrant], values: np.ndarray, shape: tuple[int, ...]) -> float:
    """`values` holds the stretched value of each level."""
    everywhere = np.sum([quadrant.everywhere for quadrant in quadrants], axis=0)
    on_object = np.sum([quadrant.on_object for quadrant in quadrants], axis=0)
    pixels, area = math.prod(shape), int(on_object.sum())
    if area in (0, pixels):
        mean = float(everywhere @ values) / pixels
        return mean if area else 1 - mean
    objects = _object_term(on_object, values) + _object_term(everywhere - on_object, 1 - values)
    regions = sum(_region_term(quadrant, values, shape) for quadrant in quadrants)
    return max((objects + regions) / (2 * pixels), 0.0)


def _cut(mask: np.ndarray, axis: int) -> int:
    profile = cv2.reduce(mask, axis, cv2.REDUCE_SUM, dtype=cv2.CV_32S).ravel().astype(np.int64)
    return round(int(profile @ np.arange(len(profile))) / max(int(profile.sum()), 1)) + 1


def _moments(counts: np.ndarray, values: np.ndarray) -> tuple[int, float, float]:
    """Number of pixels, mean, and sum of squared deviations."""
    pixels = int(counts.sum())
    mean = float(counts @ values) / pixels
    return pixels, mean, float(counts @ (values - mean) ** 2)


def _object_term(counts: np.ndarray, values: np.ndarray) -> float:
    """How high and how even the values are, times their number."""
    pixels, mean, squares = _moments(counts, values)
    return pixels * 2 * mean / (mean**2 + 1 + math.sqrt(squares / max(pixels - 1, 1)))


def _region_term(quadrant: Quadrant, values: np.ndarray, shape: tuple[int, ...]) -> float:
    """Structural similarity in one quadrant, times its number of pixels."""
    pixels, mean, squares = _moments(quadrant.everywhere, values)
    area = int(quadrant.on_object.sum())
    if area in (0, pixels):
        return pixels if _is_flat(quadrant, values, shape) else 0
    share = area / pixels
    covariance = float(quadrant.on_object @ (values - mean)) / (pixels - 1)
    variances = (squares + area * (1 - share)) / (pixels - 1)
    return pixels * 4 * mean * share * covariance / ((mean**2 + share**2) * variances + EPS)


def _is_flat(quadrant: Quadrant, values: np.ndarray, shape: tuple[int, ...]) -> bool:
    levels = np.flatnonzero(quadrant.everywhere)
    if len(levels) > 1:
        return False
    value = values[levels[0]]
    # The toolboxes ask whether a floating-point variance is zero, which for a flat grey depends on
    # how its mean rounds. Only the same sum over the same layout gives their answer.
    return value in (0, 1) or np.full(shape, value)[quadrant.rows, quadrant.columns].mean() == value
