"""A file's stored pixels and header: tifffile for TIFF, Pillow for the rest."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, UnidentifiedImageError

from mmcos.errors import MmcosError

JPEG_SUFFIXES = ('.jpg', '.jpeg', '.jpe', '.jfif')
TIFF_SUFFIXES = ('.tif', '.tiff')
IMAGE_SUFFIXES = (*JPEG_SUFFIXES, *TIFF_SUFFIXES, '.png', '.bmp', '.webp', '.avif', '.gif', '.ppm', '.pgm')
MAX_PIXELS = 250_000_000

_PILLOW_FORMATS = ('JPEG', 'PNG', 'BMP', 'GIF', 'PPM', 'WEBP', 'AVIF')
ORIENTATION_TAG = 274

# Pillow's own limit warns of an ordinary 100-megapixel photo, and refuses a 200-megapixel one.
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
warnings.filterwarnings('ignore', category=Image.DecompressionBombWarning)


@dataclass(frozen=True)
class Header:
    stored_size: tuple[int, int]
    orientation: int  # as in EXIF: 1 is upright, and 5 to 8 swap the axes

    @property
    def size(self) -> tuple[int, int]:
        """Height and width once upright."""
        height, width = self.stored_size
        return (width, height) if self.orientation > 4 else (height, width)


@dataclass(frozen=True)
class Decoded:
    pixels: np.ndarray  # as stored: HxW, or HxWxC for grey and alpha, RGB or RGBA
    orientation: int = 1
    palette: np.ndarray | None = None  # uint8 Nx3 or Nx4, where `pixels` holds indices


def read_header(path: Path) -> Header:
    with _opened(path) as (_, header):
        return header


def decode(path: Path, at_least: tuple[int, int] | None = None) -> Decoded:
    """The first picture in a file. A JPEG may be reduced, to no less than `at_least` once upright."""
    with _opened(path) as (source, header):
        if not isinstance(source, Image.Image):
            return _from_tiff(source, header.orientation)
        if at_least is not None:
            source.draft(None, at_least if header.orientation > 4 else at_least[::-1])
        if source.format == 'PNG' and source.tile[0][3] in ('LA;16B', 'RGB;16B', 'RGBA;16B'):  # type: ignore[attr-defined]
            # Pillow keeps only the high byte of these, which empties a 0/1 mask.
            import imagecodecs

            return Decoded(imagecodecs.png_decode(path.read_bytes()), header.orientation)
        return from_pillow(source)


def from_pillow(image: Image.Image) -> Decoded:
    orientation = _orientation(image)
    if image.mode == 'P':
        indices = np.asarray(image)
        # Converting a strip of every index leaves the kinds of palette and transparency to Pillow.
        strip = image.crop((0, 0, 256, 1))
        strip.frombytes(bytes(range(256)))
        return Decoded(indices, orientation, np.asarray(strip.convert('RGBA'))[0])
    if image.mode == 'I':  # how Pillow holds a 16-bit PGM
        return Decoded(np.asarray(image).clip(0, 65535).astype(np.uint16), orientation)
    if image.mode == '1':
        image = image.convert('L')
    elif image.mode not in ('L', 'LA', 'RGB', 'RGBA', 'F', 'I;16', 'I;16B', 'I;16L'):
        image = image.convert('RGB')
    return Decoded(np.asarray(image), orientation)


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    if orientation > 4:
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return pixels


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, Header]]:
    """A Pillow image or a TIFF page within the pixel limit. Any failure in the block names the file."""
    suffix = path.suffix.lower()
    too_large = f'{path} is over the limit of {MAX_PIXELS // 10**6} megapixels; reduce or tile it'
    if suffix not in IMAGE_SUFFIXES:
        raise MmcosError(f'{path} is not of a supported type ({" ".join(IMAGE_SUFFIXES)})')
    try:
        if suffix in TIFF_SUFFIXES:
            import tifffile  # slow to import, and most sets have no TIFF

            with tifffile.TiffFile(path) as file:
                page = file.pages.first
                orientation = _valid(page.tags.valueof(ORIENTATION_TAG))
                if page.imagelength * page.imagewidth > MAX_PIXELS:
                    raise MmcosError(too_large)
                if max(map(sum, zip(page.dataoffsets, page.databytecounts))) > file.filehandle.size:
                    raise ValueError('it is cut off')
                yield page, Header((page.imagelength, page.imagewidth), orientation)
        else:
            with Image.open(path, formats=_PILLOW_FORMATS) as image:
                if image.height * image.width > MAX_PIXELS:
                    raise MmcosError(too_large)
                yield image, Header((image.height, image.width), _orientation(image))
    except MmcosError:
        raise
    except Image.DecompressionBombError:
        raise MmcosError(too_large) from None
    except UnidentifiedImageError:
        raise MmcosError(f'{path} cannot be read: it is empty, damaged or not a {suffix} image') from None
    except MemoryError:
        raise MmcosError(f'{path} cannot be read: out of memory') from None
    except Exception as error:  # each codec has its own errors for a damaged file
        raise MmcosError(f'{path} cannot be read: {getattr(error, "strerror", None) or error}') from error


def _orientation(image: Image.Image) -> int:
    # `getexif` would decode a whole PNG.
    if not image.info.get('exif'):
        return 1
    exif = Image.Exif()
    try:
        exif.load(image.info['exif'])
        return _valid(exif.get(ORIENTATION_TAG))
    except Exception:  # viewers, too, show a photo with broken metadata as it is stored
        return 1


def _valid(orientation: Any) -> int:
    return int(orientation) if orientation in range(1, 9) else 1


def _from_tiff(page: Any, orientation: int) -> Decoded:
    colours, bits = page.photometric.name, page.bitspersample
    known = colours in ('MINISBLACK', 'MINISWHITE', 'RGB', 'PALETTE', 'SEPARATED')
    if not (known or (colours, page.compression.name) == ('YCBCR', 'JPEG')):
        raise ValueError(f'its colours are {colours}; save it as RGB')
    if page.samplesperpixel > 4 or page.imagedepth > 1:
        raise ValueError(f'its shape is {page.shape}; save it as grey or RGB')
    pixels = page.asarray()
    if page.axes == 'SYX':
        pixels = np.moveaxis(pixels, 0, -1)
    if colours == 'PALETTE':
        palette = page.colormap.T >> (8 if page.colormap.max() > 255 else 0)
        return Decoded(pixels.astype(np.uint8 if bits <= 8 else np.uint16), orientation, palette.astype('u1'))
    if pixels.dtype.kind == 'u' and bits < 8 * pixels.itemsize:
        pixels = (pixels * (np.iinfo(pixels.dtype).max / (2**bits - 1))).round().astype(pixels.dtype)
    # tifffile marks every boolean array that it saves as white-is-zero, though True means foreground.
    if colours == 'MINISWHITE' and not (bits == 1 and page.is_shaped):
        pixels = ~pixels
    if colours == 'SEPARATED':
        light = ~pixels
        pixels = (light[..., :3] * (light[..., 3:] / np.float32(np.iinfo(light.dtype).max))).round()
        pixels = pixels.astype(light.dtype)
    return Decoded(pixels, orientation)
