"""Telling the images that hold an object from the sound ones, by one score for each image."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from mmcos.errors import MmcosError

_ROUNDING = 1e-9
# A tenth is enough to point someone at a thin crack, and more than a stray pixel on a large object.
FOUND_SHARE = 0.1


class Alarms(NamedTuple):
    raised: int
    images: int

    @property
    def rate(self) -> float:
        return self.raised / self.images

    @property
    def interval(self) -> tuple[float, float]:
        """The exact 95% interval of the rate."""
        from scipy.stats import binomtest

        low, high = binomtest(self.raised, self.images).proportion_ci(0.95, 'exact')
        return float(low), float(high)


class Calibration(NamedTuple):
    """An image alarms when `score > threshold`."""

    threshold: float
    false_alarms: Alarms
    detections: Alarms


def empty_images_needed(false_alarms: float) -> int:
    return max(math.ceil((1 - _ROUNDING) / false_alarms) - 1, 1)


def calibrate(
    scores: Sequence[float], has_object: Sequence[bool], false_alarms: float, usual: float = -math.inf
) -> Calibration:
    """The lowest threshold at which new empty images are expected to alarm at most at the given rate.

    It goes below the `usual` one only if that finds more of these objects.
    """
    if not 0 < false_alarms < 1:
        raise MmcosError(f'The false-alarm rate must lie between 0 and 1, as 0.05 does, not {false_alarms}.')
    sound, objects = _split(scores, has_object)
    # A new sound image beats the k-th highest of n others with probability k / (n + 1), or less with ties.
    rank = min(math.floor(false_alarms * (len(sound) + 1) + _ROUNDING), len(sound))
    if rank < 1:
        raise MmcosError(
            f'A false-alarm rate of {false_alarms:g} needs at least {empty_images_needed(false_alarms):,} empty '
            f'photos, and there are {len(sound):,}. Add some, or allow a higher rate with --false-alarms.'
        )
    threshold = float(sound[-rank])
    if not ((objects > threshold) & (objects <= usual)).any():
        threshold = max(threshold, usual)
    return Calibration(
        threshold, *(Alarms(int((group > threshold).sum()), len(group)) for group in (sound, objects))
    )


def detection_curve(scores: Sequence[float], has_object: Sequence[bool]) -> tuple[np.ndarray, np.ndarray]:
    """The false-alarm and detection rates at every threshold, from (0, 0) to (1, 1)."""
    sound, objects = _split(scores, has_object)
    thresholds = np.append(np.unique(scores)[::-1], -np.inf)
    false_alarms, detections = (
        1 - np.searchsorted(group, thresholds, side='right') / len(group) for group in (sound, objects)
    )
    return false_alarms, detections


def auroc(scores: Sequence[float], has_object: Sequence[bool]) -> float:
    """The chance that an image with an object outscores a sound one. A tie counts half."""
    false_alarms, detections = detection_curve(scores, has_object)
    return float(np.diff(false_alarms) @ (detections[1:] + detections[:-1]) / 2)


def _split(scores: Sequence[float], has_object: Sequence[bool]) -> tuple[np.ndarray, np.ndarray]:
    """The sorted scores of the sound images, and of those with an object."""
    values, marked = np.asarray(scores, np.float64), np.asarray(has_object, bool)
    if np.isnan(values).any():
        raise MmcosError(f'The model gave NaN as the score of {int(np.isnan(values).sum()):,} images.')
    return np.sort(values[~marked]), np.sort(values[marked])


def count_objects(marked: np.ndarray, mask: np.ndarray) -> tuple[int, int]:
    """The 8-connected parts of a uint8 0/1 mask, and those with FOUND_SHARE of their pixels marked, as 1."""
    left, top, width, height = cv2.boundingRect(mask)
    if not width:
        return 0, 0
    box = np.s_[top : top + height, left : left + width]
    inside, hit = mask[box], marked[box]
    count, labels = cv2.connectedComponents(inside, connectivity=8)
    if count == 2:  # Most masks hold one object, which needs no tally by label.
        return 1, int(cv2.countNonZero(hit & inside) / cv2.countNonZero(inside) >= FOUND_SHARE)
    on_object = inside.view(bool)
    owners = labels[on_object]
    shares = np.bincount(owners, hit[on_object])[1:] / np.bincount(owners)[1:]
    return count - 1, int((shares >= FOUND_SHARE).sum())
