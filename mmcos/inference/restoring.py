"""Carrying a restoration over from the network's size to the photo's own."""

import cv2
import numpy as np

from mmcos.imaging.resizing import resize_photo

_WINDOW = 13  # pixels of the network's, over which a gain is fitted
_FLAT = 1.0  # the variance, in squared grey levels, below which a window says little of its own gain
_QUIET_SHARE = 0.2  # of the photo: the part whose detail is taken for noise alone
_NOISES = 1.5  # detail must be this many times the noise before it is strengthened
_GAIN_STEPS = 16  # to a unit, so that a gain fits a byte


def at_full_size(photo: np.ndarray, seen: np.ndarray, restored: np.ndarray) -> np.ndarray:
    """The restored image enlarged, plus the detail that the network never saw. All are uint8 RGB.

    That detail fares as the finest that it did see: kept, smoothed away, or strengthened with the contrast.
    Only what stands out from the photo's noise is strengthened.
    """
    if photo.shape == seen.shape:
        return restored

    def enlarged(small: np.ndarray, interpolation: int = cv2.INTER_CUBIC) -> np.ndarray:
        return cv2.resize(small, photo.shape[1::-1], interpolation=interpolation)

    coarse = enlarged(seen)
    strength = _local_mean(resize_photo(cv2.absdiff(photo, coarse), seen.shape[:2]).astype(np.float32), 3)
    # Black borders and burnt-out skies hold no noise, so they say nothing of it.
    noise = np.quantile(some, _QUIET_SHARE) if (some := strength[strength > 0]).size else 0
    signal_share = 1 - np.minimum(_NOISES * noise / np.maximum(strength, 1e-3), 1) ** 2
    gain = _gain_of_fine_detail(seen, restored)
    gain = np.minimum(gain, 1 + (gain - 1) * signal_share).clip(0)
    steps = enlarged(cv2.convertScaleAbs(cv2.merge([gain] * 3), alpha=_GAIN_STEPS), cv2.INTER_LINEAR)
    detail = cv2.subtract(photo, coarse, dtype=cv2.CV_16S)
    cv2.multiply(detail, steps, detail, 1 / _GAIN_STEPS, cv2.CV_16S)
    return cv2.add(enlarged(restored), detail, dtype=cv2.CV_8U)


def _gain_of_fine_detail(seen: np.ndarray, restored: np.ndarray) -> np.ndarray:
    """(h,w): the least-squares factor from one to the other, around each pixel."""
    before, after = (x - cv2.blur(x, (3, 3)) for x in (seen.astype(np.float32), restored.astype(np.float32)))
    shared, power = _local_mean(before * after, _WINDOW), _local_mean(before * before, _WINDOW)
    usual = (shared.mean() + 1e-3) / (power.mean() + 1e-3)
    return cv2.blur((shared + _FLAT * usual) / (power + _FLAT), (_WINDOW, _WINDOW))


def _local_mean(values: np.ndarray, window: int) -> np.ndarray:
    return cv2.blur(values.mean(2), (window, window))
