"""Telling the images that hold an object from the sound ones, by one score for each image."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mmcos.errors import MmcosError

# Above zero in float32 too, so that it means the same wherever it is compared.
_LOWEST_THRESHOLD = 1e-30
_ROUNDING = 1e-9


class Calibration(NamedTuple):
    """An image alarms when `score > threshold`. The rates are those seen, with exact 95% intervals."""

    threshold: float
    false_alarm_rate: float
    false_alarm_interval: tuple[float, float]
    detection_rate: float
    detection_interval: tuple[float, float]
    sound_images: int
    object_images: int


def calibrate(scores: Sequence[float], has_object: Sequence[bool], false_alarms: float) -> Calibration:
    """The lowest threshold at which new sound images are expected to alarm at most at the given rate."""
    if not 0 < false_alarms < 1:
        raise MmcosError(f'The false-alarm rate must lie between 0 and 1, as 0.05 does, not {false_alarms}.')
    sound, objects = _split(scores, has_object)
    # A new sound image beats the k-th highest of n others with probability k / (n + 1), or less with ties.
    rank = min(math.floor(false_alarms * (len(sound) + 1) + _ROUNDING), len(sound))
    if rank < 1:
        raise MmcosError(
            f'A false-alarm rate of {false_alarms:g} needs at least '
            f'{max(math.ceil((1 - _ROUNDING) / false_alarms) - 1, 1):,} sound images (those with an empty mask), '
            f'and there are {len(sound):,}. Add some, or allow a higher rate.'
        )
    if not len(objects):
        raise MmcosError('The detection rate needs at least 1 image with an object, and there is none.')
    threshold = max(float(sound[-rank]), _LOWEST_THRESHOLD)
    if threshold >= 1:
        raise MmcosError(
            f'{int((sound >= 1).sum()):,} of {len(sound):,} sound images have the highest possible score, '
            f'so no threshold gives a false-alarm rate of {false_alarms:g}. Train on more sound images.'
        )
    return Calibration(
        threshold, *_rate(sound > threshold), *_rate(objects > threshold), len(sound), len(objects)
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


def _rate(alarms: np.ndarray) -> tuple[float, tuple[float, float]]:
    from scipy.stats import binomtest

    low, high = binomtest(int(alarms.sum()), len(alarms)).proportion_ci(0.95, 'exact')
    return float(alarms.mean()), (float(low), float(high))
