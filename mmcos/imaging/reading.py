"""The one reader of images: any supported file in, upright 8-bit pixels out."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from mmcos.errors import MmcosError
from mmcos.imaging.decoding import (
    IMAGE_SUFFIXES,
    MAX_PIXELS,
    Decoded,
    decode,
    from_pillow,
    read_header,
    upright,
)

__all__ = ['IMAGE_SUFFIXES', 'MAX_PIXELS', 'image_size', 'read_image', 'read_map', 'to_8_bit', 'to_rgb']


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


def image_size(path: str | Path) -> tuple[int, int]:
    """Upright height and width, from the header alone."""
    return read_header(Path(path)).size


def read_map(path: str | Path) -> np.ndarray:
    """A saved prediction as uint8 HxW, with its grey levels kept."""
    pixels = _colours(decode(Path(path)), str(path))
    return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)


def to_8_bit(pixels: np.ndarray, name: str) -> np.ndarray:
    """Scale by the type's range, never by the content. Floats span 0 to 1."""
    kind = pixels.dtype.kind
    if pixels.dtype == np.uint8:
        return pixels
    if kind == 'b':
        return pixels.astype(np.uint8) * np.uint8(255)
    if kind == 'u' and pixels.itemsize == 2:
        rows = pixels.astype(np.uint16, copy=False).reshape(len(pixels), -1)
        return cv2.convertScaleAbs(rows, alpha=1 / 257).reshape(pixels.shape)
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


def _colours(decoded: Decoded, name: str) -> np.ndarray:
    """Upright, writable uint8: HxW for grey, else HxWx3."""
    pixels = decoded.pixels if decoded.palette is None else decoded.palette[:, :3][decoded.pixels]
    if pixels.ndim == 3:
        pixels = pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., 0]
    return np.require(upright(to_8_bit(pixels, name), decoded.orientation), requirements=['C', 'W'])


def _rgb(decoded: Decoded, name: str) -> np.ndarray:
    pixels = _colours(decoded, name)
    return cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB) if pixels.ndim == 2 else pixels
