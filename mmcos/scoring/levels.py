"""Grey-level histograms of a prediction, and the measures at every threshold that follow from them."""

from dataclasses import dataclass

import cv2
import numpy as np

EPS = float(np.finfo(np.float64).eps)
GREYS = np.arange(256)
HALF = 128  # The first level at or above probability 0.5.
BETA_SQUARED = 0.3
# OpenCV returns counts as float32, which is exact up to here.
_EXACT_COUNT = 2**24


def count_levels(values: np.ndarray, where: np.ndarray | None = None) -> np.ndarray:
    """How many pixels of a uint8 map have each of the 256 levels, among those that `where` marks."""
    counts = np.zeros(256, np.int64)
    if values.size:
        step = max(_EXACT_COUNT // values.shape[1], 1)
        for top in range(0, len(values), step):
            rows = slice(top, top + step)
            marked = None if where is None else where[rows]
            counts += cv2.calcHist([values[rows]], [0], marked, [256], [0, 256]).ravel().astype(np.int64)
    return counts


def stretch_levels(counts: np.ndarray) -> np.ndarray:
    """The value in [0, 1] of each level after min-max stretching. A constant map is not stretched."""
    # Dividing by 255 first, as the toolboxes do, decides the side of a threshold that a level rounds to.
    values = GREYS / 255
    low, high = values[np.flatnonzero(counts)[[0, -1]]]
    return values if low == high else ((values - low) / (high - low)).clip(0, 1)


def adaptive_level(prediction: np.ndarray, values: np.ndarray, counts: np.ndarray) -> int:
    """The first level at or above twice the mean."""
    threshold = 2 * float(counts @ values) / prediction.size
    if threshold and np.abs(values[counts > 0] - threshold).min() < 1e-12:
        # A tie is settled by rounding, so sum pixel by pixel, as the toolboxes do.
        threshold = 2 * values[prediction].mean()
    return int(np.searchsorted(values, min(threshold, 1)))


@dataclass(frozen=True)
class Confusion:
    """Pixel counts, with one entry per threshold. A ratio of nothing to nothing is zero."""

    hits: np.ndarray
    false_alarms: np.ndarray
    area: int
    pixels: int

    @classmethod
    def at_levels(cls, levels: np.ndarray, on_object: np.ndarray, off_object: np.ndarray) -> 'Confusion':
        """From the two histograms. Each threshold is the first level, from 0 to 256, that passes it."""
        hits, false_alarms = (np.append(counts[::-1].cumsum()[::-1], 0) for counts in (on_object, off_object))
        return cls(hits[levels], false_alarms[levels], int(hits[0]), int(hits[0] + false_alarms[0]))

    def precision(self) -> np.ndarray:
        return self.hits / np.maximum(self.hits + self.false_alarms, 1)

    def recall(self) -> np.ndarray:
        return self.hits / max(self.area, 1)

    def f_measure(self) -> np.ndarray:
        weighted_total = BETA_SQUARED * self.area + self.hits + self.false_alarms
        return (1 + BETA_SQUARED) * self.hits / np.maximum(weighted_total, EPS)

    def dice(self) -> np.ndarray:
        return 2 * self.hits / np.maximum(self.area + self.hits + self.false_alarms, 1)

    def iou(self) -> np.ndarray:
        return self.hits / np.maximum(self.area + self.false_alarms, 1)

    def balanced_error(self) -> np.ndarray:
        background = self.pixels - self.area
        return 1 - (self.recall() + (background - self.false_alarms) / max(background, 1)) / 2

    def e_measure(self) -> np.ndarray:
        """Enhanced alignment (Fan et al., IJCAI 2018). Two binary maps have only four kinds of pixel."""
        misses = self.area - self.hits
        rejections = self.pixels - self.area - self.false_alarms
        if self.area in (0, self.pixels):
            total = self.hits + rejections
        else:
            counts = np.array([[rejections, misses], [self.false_alarms, self.hits]])
            binary = np.array([[0], [1]])
            predicted = (binary - (self.hits + self.false_alarms) / self.pixels)[:, None]
            true = binary - self.area / self.pixels
            alignment = 2 * predicted * true / (predicted**2 + true**2 + EPS)
            total = (counts * (1 + alignment) ** 2).sum(axis=(0, 1)) / 4
        # The published measure divides by one less than the count, so a perfect map is just over 1.
        return total / max(self.pixels - 1, 1)
