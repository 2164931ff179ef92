"""Resizing photos for a network, and its maps back again."""

from collections.abc import Sequence

import cv2
import numpy as np


def resize_photo(photo: np.ndarray, size: Sequence[int]) -> np.ndarray:
    """To (height, width). A photo of twice that or more is averaged, as bilinear sampling would alias it."""
    height, width = size
    shrinks = photo.shape[0] >= 2 * height or photo.shape[1] >= 2 * width
    return cv2.resize(photo, (width, height), interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)


def shrink(picture: np.ndarray, side: int) -> np.ndarray:
    """Averaged down until neither side is longer than this."""
    scale = min(side / max(picture.shape[:2]), 1)
    size = [max(round(length * scale), 1) for length in picture.shape[1::-1]]
    return cv2.resize(picture, size, interpolation=cv2.INTER_AREA)


def resize_map(values: np.ndarray, size: Sequence[int], align_corners: bool = False) -> np.ndarray:
    """A float32 (H,W) map, bilinearly, as torch's `interpolate` does it."""
    if values.shape == tuple(size):
        return values
    if align_corners:
        from scipy.ndimage import zoom

        return zoom(values, np.divide(size, values.shape), order=1, mode='nearest')
    return cv2.resize(values, (size[1], size[0]))


def pad_to(pixels: np.ndarray, size: Sequence[int]) -> np.ndarray:
    """Mirror a picture at its bottom and right until it has at least this size."""
    missing = [(0, max(want - have, 0)) for want, have in zip(size, pixels.shape)]
    if not any(after for _, after in missing):
        return pixels
    return np.pad(pixels, missing + [(0, 0)] * (pixels.ndim - 2), 'symmetric')
