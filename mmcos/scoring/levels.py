"""Grey-level histograms of a prediction. Every measure but weighted F follows from them."""

import cv2
import numpy as np

EPS = float(np.finfo(np.float64).eps)
GREYS = np.arange(256)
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
