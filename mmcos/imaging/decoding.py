"""A file's stored pixels and header: tifffile for TIFF, Pillow for the rest."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pillow_heif
from PIL import Image, UnidentifiedImageError

from mmcos.errors import MmcosError
from mmcos.imaging.orientation import ORIENTATION_TAG, exif_orientation, png_exif, valid_orientation

if TYPE_CHECKING:
    from tifffile import TiffPage

JPEG_SUFFIXES = ('.jpg', '.jpeg', '.jpe', '.jfif')
TIFF_SUFFIXES = ('.tif', '.tiff')
HEIF_SUFFIXES = ('.heic', '.heif', '.hif')
IMAGE_SUFFIXES = (
    *(*JPEG_SUFFIXES, *TIFF_SUFFIXES, *HEIF_SUFFIXES),
    *('.png', '.bmp', '.webp', '.avif', '.gif', '.ppm', '.pgm'),
)
# Pictures that we know and cannot read. They are named to the user, not passed over as other files are.
UNREADABLE_SUFFIXES = (
    *('.dng', '.raw', '.cr2', '.cr3', '.crw', '.nef', '.nrw', '.arw', '.raf', '.orf', '.rw2', '.pef', '.srw'),
    *('.jxl', '.jp2', '.j2k', '.jxr', '.exr', '.hdr', '.tga', '.pcx', '.pbm', '.pnm', '.pfm', '.psd', '.xcf'),
    *('.dcm', '.dicom', '.nii', '.nrrd', '.mha', '.svs', '.ndpi', '.czi', '.nd2', '.fits'),
)
MAX_PIXELS = 250_000_000

_PILLOW_FORMATS = ('JPEG', 'PNG', 'BMP', 'GIF', 'PPM', 'WEBP', 'AVIF', 'HEIF')

# The plugin turns a photo upright itself, and resets its EXIF orientation to match.
pillow_heif.register_heif_opener()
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
            from mmcos.imaging.tiff import tiff_pixels

            pixels, palette = tiff_pixels(source)
            return Decoded(pixels, header.orientation, palette)
        if at_least is not None:
            source.draft(None, at_least if header.orientation > 4 else at_least[::-1])
        if source.format == 'PNG' and source.tile[0][3] in ('LA;16B', 'RGB;16B', 'RGBA;16B'):  # type: ignore[attr-defined]
            # Pillow keeps only the high byte of these, which empties a 0/1 mask.
            import imagecodecs

            return Decoded(imagecodecs.png_decode(path.read_bytes()), header.orientation)
        return from_pillow(source)


def from_pillow(image: Image.Image) -> Decoded:
    image.load()  # which also reaches any EXIF that follows the pixels
    orientation = exif_orientation(image.info.get('exif'))
    if image.mode == 'P':
        indices = np.asarray(image)
        # Converting a strip of every index leaves the kinds of palette and transparency to Pillow.
        strip = image.crop((0, 0, 256, 1))
        strip.frombytes(bytes(range(256)))
        return Decoded(indices, orientation, np.asarray(strip.convert('RGBA'))[0])
    if image.mode == 'I':  # how Pillow holds a 16-bit PGM
        return Decoded(np.asarray(image).clip(0, 65535).astype(np.uint16), orientation)
    if image.mode in ('1', 'L', 'RGB') and 'transparency' in image.info:  # one colour stands for clear
        image = image.convert('RGBA')
    elif image.mode == '1':
        image = image.convert('L')
    elif image.mode not in ('L', 'LA', 'RGB', 'RGBA', 'F', 'I;16', 'I;16B', 'I;16L'):
        image = image.convert('RGB')
    return Decoded(np.asarray(image), orientation)


@contextmanager
def _opened(path: Path) -> Iterator[tuple['Image.Image | TiffPage', Header]]:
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
                orientation = valid_orientation(page.tags.valueof(ORIENTATION_TAG))
                if page.imagelength * page.imagewidth > MAX_PIXELS:
                    raise MmcosError(too_large)
                if max(map(sum, zip(page.dataoffsets, page.databytecounts))) > file.filehandle.size:
                    raise ValueError('it is cut off')
                yield page, Header((page.imagelength, page.imagewidth), orientation)
        else:
            with Image.open(path, formats=_PILLOW_FORMATS) as image:
                if image.height * image.width > MAX_PIXELS:
                    raise MmcosError(too_large)
                exif = png_exif(path) if image.format == 'PNG' else image.info.get('exif')
                yield image, Header((image.height, image.width), exif_orientation(exif))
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
