"""Carrying a restoration over from the network's size to the photo's own."""

import cv2
import numpy as np

from mmcos.imaging.resizing import resize_photo

_WINDOW = 13  # pixels of the network's, over which a gain is fitted
_FLAT = 1.0  # the variance, in squared grey levels, below which a window says little of its own gain
_QUIET_SHARE = 0.2  # of the photo: the part whose detail is taken for noise alone
# Detail must be this many times the noise before it is strengthened: that which the network never saw, and its finest.
_UNSEEN_NOISES, _SEEN_NOISES = 3, 1.5
_MOST_SEEN_NOISE = 1.0  # in grey levels. More than that, in a reduced photo, is texture
_GAIN_STEPS = 16  # to a unit, so that a gain fits a byte


def at_full_size(photo: np.ndarray, seen: np.ndarray, restored: np.ndarray) -> np.ndarray:
    """The restored image enlarged, plus the detail that the network never saw. All are uint8 RGB.

    That detail fares as the finest that it did see: kept, smoothed away, or strengthened with the contrast.
    Only what stands out from the photo's noise is strengthened.
    """
    gain = _gain_of_fine_detail(seen, restored)
    # The network brightens a dark photo's last noise along with its detail.
    is_noise = _noise_share(_local_mean(np.abs(_fine(seen)), 5), _SEEN_NOISES, _MOST_SEEN_NOISE)
    excess = (is_noise * (1 - 1 / np.maximum(gain, 1)))[..., None] * _fine(restored)
    restored = cv2.subtract(restored, excess, dtype=cv2.CV_8U)

    def enlarged(small: np.ndarray, interpolation: int = cv2.INTER_CUBIC) -> np.ndarray:
        return cv2.resize(small, photo.shape[1::-1], interpolation=interpolation)

    coarse = enlarged(seen)
    unseen = resize_photo(cv2.absdiff(photo, coarse), seen.shape[:2]).astype(np.float32)
    gain -= np.maximum(gain - 1, 0) * _noise_share(_local_mean(unseen, 3), _UNSEEN_NOISES)
    steps = enlarged(cv2.convertScaleAbs(cv2.merge([gain.clip(0)] * 3), alpha=_GAIN_STEPS), cv2.INTER_LINEAR)
    detail = cv2.subtract(photo, coarse, dtype=cv2.CV_16S)
    cv2.multiply(detail, steps, detail, 1 / _GAIN_STEPS, cv2.CV_16S)
    return cv2.add(enlarged(restored), detail, dtype=cv2.CV_8U)


def _noise_share(strength: np.ndarray, margin: float, most: float = np.inf) -> np.ndarray:
    """Of the power of some detail, from its (h,w) mean size. Black borders hold no noise, so they say nothing of it."""
    noise = min(np.quantile(some, _QUIET_SHARE), most) if (some := strength[strength > 1e-3]).size else 0
    return np.minimum(float(margin * noise) / np.maximum(strength, 1e-3), 1) ** 2


def _fine(image: np.ndarray) -> np.ndarray:
    return (values := image.astype(np.float32)) - cv2.GaussianBlur(values, (0, 0), 1)


def _gain_of_fine_detail(seen: np.ndarray, restored: np.ndarray) -> np.ndarray:
    """(h,w): the least-squares factor from one to the other, around each pixel."""
    before, after = _fine(seen), _fine(restored)
    shared, power = _local_mean(before * after, _WINDOW), _local_mean(before * before, _WINDOW)
    usual = (shared.mean() + 1e-3) / (power.mean() + 1e-3)
    return cv2.blur((shared + _FLAT * usual) / (power + _FLAT), (_WINDOW, _WINDOW))


def _local_mean(values: np.ndarray, window: int) -> np.ndarray:
    return cv2.blur(values.mean(2), (window, window))
