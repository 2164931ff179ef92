"""How close a restored image is to the clean one. Both are uint8 (H, W, 3)."""

import math

import cv2
import numpy as np

MAX_PSNR = 100.0
_SIGMA = 1.5
_WINDOW = 11
_LUMINANCE_FLOOR = (0.01 * 255) ** 2
_CONTRAST_FLOOR = (0.03 * 255) ** 2
# Bands of this height stay in the cache, and keep a large photo's float copies small.
_BAND = 128


def psnr(restored: np.ndarray, clean: np.ndarray) -> float:
    """Peak signal-to-noise ratio in dB, capped so that identical images leave a mean finite."""
    _check(restored, clean)
    error = cv2.norm(restored, clean, cv2.NORM_L2SQR) / clean.size
    return min(10 * math.log10(255**2 / error), MAX_PSNR) if error else MAX_PSNR


def ssim(restored: np.ndarray, clean: np.ndarray) -> float:
    """Structural similarity (Wang et al., 2004): an 11 x 11 Gaussian window, averaged over channels.

    The window shrinks to fit an image that is smaller than it.
    """
    _check(restored, clean)
    window = min(_WINDOW, (min(clean.shape[:2]) - 1) | 1)
    total, count = 0.0, 0
    for top in range(0, len(clean) - window + 1, _BAND):
        rows = slice(top, top + _BAND + window - 1)
        similarity = _similarity(restored[rows], clean[rows], window)
        total += float(similarity.sum(dtype=np.float64))
        count += similarity.size
    return total / count


def _similarity(first: np.ndarray, second: np.ndarray, window: int) -> np.ndarray:
    kernel = cv2.getGaussianKernel(window, _SIGMA)
    edge = window // 2

    def mean(values: np.ndarray) -> np.ndarray:
        height, width = values.shape[:2]
        return cv2.sepFilter2D(values, -1, kernel, kernel)[edge : height - edge, edge : width - edge]

    # Written with the sum and the difference, SSIM takes four blurs rather than five. Centring the
    # sum keeps its variance accurate in float32.
    total = np.add(first, second, dtype=np.float32)
    centre = round(float(total.mean()))
    total -= centre
    gap = np.subtract(first, second, dtype=np.float32)
    total_mean, gap_mean = mean(total), mean(gap)
    gap_power = gap_mean**2
    brightness = (total_mean + centre) ** 2 + 2 * _LUMINANCE_FLOOR
    contrast = mean(total**2) - total_mean**2 + 2 * _CONTRAST_FLOOR
    gap_variance = mean(gap**2) - gap_power
    luminance = (brightness - gap_power) / (brightness + gap_power)
    return luminance * (contrast - gap_variance) / (contrast + gap_variance)


def _check(restored: np.ndarray, clean: np.ndarray) -> None:
    if restored.shape != clean.shape or not restored.dtype == clean.dtype == np.uint8:
        raise ValueError(
            f'expected two uint8 images of one shape, not {restored.dtype} {restored.shape} '
            f'and {clean.dtype} {clean.shape}'
        )
