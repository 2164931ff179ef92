"""The one reader of images: any supported file in, upright 8-bit pixels out."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from mmcos.errors import MmcosError
from mmcos.imaging.decoding import (
    TIFF_SUFFIXES,
    Decoded,
    decode,
    decode_pages,
    from_pillow,
    read_header,
)
from mmcos.imaging.depth import is_deep, least_bits, own_bits, scaled, to_8_of_bits
from mmcos.imaging.orientation import upright
from mmcos.parallel import parallel_map

_DEEP_SUFFIXES = ('.png', '.pgm', *TIFF_SUFFIXES)
_SAMPLE = 64


def read_image(
    path: str | Path, at_least: tuple[int, int] | None = None, bits: int | None = None
) -> np.ndarray:
    """Upright uint8 RGB, HxWx3. Alpha is dropped, and a stack of pages is refused.

    Args:
        at_least: (height, width). A JPEG may be decoded at a half, a quarter or an eighth of its size,
            which is faster, but never smaller than this.
        bits: The depth of 16-bit files that do not give their own, from `find_bits`. Without it, such a
            file is judged alone.
    """
    return _rgb(decode(Path(path), at_least), str(path), bits)


def read_pages(path: str | Path, bits: int | None = None) -> Iterator[np.ndarray]:
    """`read_image` for each page of a stack or frame of an animation, all at one depth."""
    bits = bits or find_bits([path])
    for number, decoded in enumerate(decode_pages(Path(path)), 1):
        yield _rgb(decoded, f'page {number} of {path}', bits)


def find_bits(paths: Iterable[str | Path]) -> int | None:
    """The one depth of the 16-bit files among these, by a sample. None if there is none to find."""
    files = sorted(Path(path) for path in paths if str(path).lower().endswith(_DEEP_SUFFIXES))
    sample = files[:: len(files) // _SAMPLE + 1]

    def of_file(path: Path) -> int:
        with suppress(MmcosError):  # whoever reads the file names it
            if (header := read_header(path)).deep:
                pages = decode_pages(path, header.pages * len(sample) // _SAMPLE + 1)
                return max(own_bits(_colours(page), page.bits) or 0 for page in pages)
        return 0

    return max(parallel_map(of_file, sample), default=0) or None


def to_rgb(image: Image.Image | np.ndarray, bits: int | None = None) -> np.ndarray:
    """`read_image` for a Pillow image, or a grey, RGB or RGBA array with its channels last."""
    if isinstance(image, Image.Image):
        return _rgb(from_pillow(image), 'the image', bits)
    pixels = np.asarray(image)
    if pixels.size == 0 or not (pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] <= 4)):
        raise MmcosError(f'an image array must be HxW, HxWx3 or HxWx4, not {pixels.shape}')
    return _rgb(Decoded(pixels), 'the image array', bits)


def read_alpha(path: str | Path) -> np.ndarray | None:
    """A photo's own opacity as upright uint8 HxW, or None if it is all opaque."""
    decoded = decode(Path(path))
    pixels, palette = decoded.pixels, decoded.palette
    if palette is not None and palette.shape[1] == 4:
        alpha = palette[:, 3][pixels]
    elif pixels.ndim == 3 and pixels.shape[2] in (2, 4) and decoded.has_opacity:
        alpha = pixels[..., -1]
        # Like the colours, it may use only some of its 16 bits.
        alpha = scaled(alpha, least_bits(alpha.max())) if is_deep(alpha) else to_8_bit(alpha, str(path))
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
        return scaled(pixels, 16)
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


def _rgb(decoded: Decoded, name: str, bits: int | None) -> np.ndarray:
    pixels = _colours(decoded)
    pixels = to_8_of_bits(pixels, decoded.bits or bits, name) if is_deep(pixels) else to_8_bit(pixels, name)
    pixels = np.require(pixels, requirements=['C', 'W'])
    return cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB) if pixels.ndim == 2 else pixels
