"""The one reader of images: any supported file in, upright 8-bit pixels out."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from mmcos.errors import MmcosError
from mmcos.imaging.decoding import IMAGE_SUFFIXES, MAX_PIXELS, Decoded, decode, from_pillow
from mmcos.imaging.orientation import upright

__all__ = ['IMAGE_SUFFIXES', 'MAX_PIXELS', 'read_alpha', 'read_image', 'read_map', 'to_8_bit', 'to_rgb']

_SENSOR_BITS = (8, 10, 12, 14, 16)


def read_image(path: str | Path, at_least: tuple[int, int] | None = None) -> np.ndarray:
    """Upright uint8 RGB, HxWx3. Alpha is dropped.

    With `at_least` (height, width), a JPEG may be decoded at a half, a quarter or an eighth of its size,
    which is faster, but never smaller than that.
    """
    return _rgb(decode(Path(path), at_least), str(path))


def to_rgb(image: Image.Image | np.ndarray) -> np.ndarray:
    """`read_image` for a Pillow image, or a grey, RGB or RGBA array with its channels last."""
    if isinstance(image, Image.Image):
        return _rgb(from_pillow(image), 'the image')
    pixels = np.asarray(image)
    if pixels.size == 0 or not (pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] <= 4)):
        raise MmcosError(f'an image array must be HxW, HxWx3 or HxWx4, not {pixels.shape}')
    return _rgb(Decoded(pixels), 'the image array')


def read_alpha(path: str | Path) -> np.ndarray | None:
    """A photo's own opacity as upright uint8 HxW, or None if it is all opaque."""
    decoded = decode(Path(path))
    pixels, palette = decoded.pixels, decoded.palette
    if palette is not None and palette.shape[1] == 4:
        alpha = palette[:, 3][pixels]
    elif pixels.ndim == 3 and pixels.shape[2] in (2, 4):
        alpha = to_8_bit(pixels[..., -1], str(path))
    else:
        return None
    return None if alpha.min() == 255 else np.ascontiguousarray(upright(alpha, decoded.orientation))


def read_map(path: str | Path) -> np.ndarray:
    """A saved prediction as uint8 HxW, with its grey levels kept."""
    pixels = np.require(to_8_bit(_colours(decode(Path(path))), str(path)), requirements=['C', 'W'])
    return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)


def to_8_bit(pixels: np.ndarray, name: str) -> np.ndarray:
    """Scale by the type's range, never by the content. Floats span 0 to 1."""
    kind = pixels.dtype.kind
    if pixels.dtype == np.uint8:
        return pixels
    if kind == 'b':
        return pixels.astype(np.uint8) * np.uint8(255)
    if kind == 'u' and pixels.itemsize == 2:
        return _scaled(pixels, 65535)
    if kind not in 'fiu':
        raise MmcosError(f'{name} holds {pixels.dtype} values, not pixels')
    low, high = pixels.min(), pixels.max()
    # Resampling and rounding overshoot a little.
    if kind == 'f' and low >= -0.01 and high <= 1.01:
        return (pixels.clip(0, 1) * 255).round().astype(np.uint8)
    if kind != 'f' and low >= 0 and high <= 255:
        return pixels.astype(np.uint8)
    raise MmcosError(
        f'{name} holds {pixels.dtype} values from {low:g} to {high:g}; use uint8, uint16, or floats in 0 to 1'
    )


def _colours(decoded: Decoded) -> np.ndarray:
    """Upright: HxW for grey, else HxWx3."""
    pixels = decoded.pixels if decoded.palette is None else decoded.palette[:, :3][decoded.pixels]
    if pixels.ndim == 3:
        pixels = pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., 0]
    return upright(pixels, decoded.orientation)


def _rgb(decoded: Decoded, name: str) -> np.ndarray:
    pixels = _colours(decoded)
    deep = pixels.dtype.kind in 'iu' and pixels.itemsize == 2 and pixels.min() >= 0
    pixels = np.require(_by_used_bits(pixels) if deep else to_8_bit(pixels, name), requirements=['C', 'W'])
    return cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB) if pixels.ndim == 2 else pixels


def _by_used_bits(pixels: np.ndarray) -> np.ndarray:
    """Cameras put 8 to 14 bits into 16-bit files, and do not say so: take the least depth that fits."""
    top = int(pixels.max())
    widened = top % 257 == 0 and not (pixels % 257).any()  # from 8 bits to the full range, however dark
    bits = 16 if widened else next(bits for bits in _SENSOR_BITS if top < 2**bits)
    return _scaled(pixels, 2**bits - 1)


def _scaled(pixels: np.ndarray, white: int) -> np.ndarray:
    rows = pixels.astype(np.uint16, copy=False).reshape(len(pixels), -1)
    return cv2.convertScaleAbs(rows, alpha=255 / white).reshape(pixels.shape)
