"""Cameras put 8 to 14 bits into 16-bit files, and seldom say so. Which value is white?"""

from functools import cache

import cv2
import numpy as np

from mmcos.log import logger

_SENSOR_BITS = (8, 10, 12, 14, 16)
# Glints and hot pixels, at most this share of a picture, do not decide its depth.
_GLINTS = 1e-4
# A picture with more than this share beyond white is not of the depth that was given.
_BURNT = 0.25


def is_deep(pixels: np.ndarray) -> bool:
    return bool(pixels.dtype.kind in 'iu' and pixels.itemsize == 2 and pixels.min() >= 0)


def least_bits(value: int) -> int:
    return next(bits for bits in _SENSOR_BITS if int(value) < 2**bits)


def own_bits(pixels: np.ndarray, stated: int | None) -> int | None:
    """What a picture tells of its camera. One that was stretched to the type's range tells nothing."""
    if stated == 16 or not is_deep(pixels) or _is_widened(pixels):
        return None
    return max(stated or 0, _bits_for_all_but(pixels, _GLINTS))


def to_8_of_bits(pixels: np.ndarray, bits: int | None, name: str) -> np.ndarray:
    """16-bit pixels as 8, at the given depth or else at their own. What lies beyond it is white."""
    if _is_widened(pixels):
        bits = 16
    elif bits is None:
        bits = _bits_for_all_but(pixels, _GLINTS)
    elif int(pixels.max()) >= 2**bits and _bits_for_all_but(pixels, _BURNT) > bits:
        given, bits = bits, _bits_for_all_but(pixels, _GLINTS)
        _say_once(f'{name} is too bright to have {given} bits, so it is read as {bits}-bit.')
    return scaled(pixels, bits)


def scaled(pixels: np.ndarray, bits: int) -> np.ndarray:
    rows = pixels.astype(np.uint16, copy=False).reshape(len(pixels), -1)
    return cv2.convertScaleAbs(rows, alpha=255 / (2**bits - 1)).reshape(pixels.shape)


def _is_widened(pixels: np.ndarray) -> bool:
    """From 8 bits to the full range, however dark."""
    return not (pixels[len(pixels) // 2] % 257).any() and not (pixels % 257).any()


def _bits_for_all_but(pixels: np.ndarray, share: float) -> int:
    brightest = pixels if pixels.ndim == 2 else np.maximum.reduce(list(np.moveaxis(pixels, 2, 0)))
    spared = min(np.ceil(share * brightest.size), brightest.size - 1)
    return next((bits for bits in _SENSOR_BITS[:-1] if np.count_nonzero(brightest >= 2**bits) <= spared), 16)


@cache
def _say_once(notice: str) -> None:
    logger.warning(notice)
