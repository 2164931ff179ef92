"""A file's stored pixels and header: tifffile for TIFF, Pillow for the rest."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pillow_heif
from PIL import Image, UnidentifiedImageError

from mmcos.errors import MmcosError
from mmcos.fetching import refuse_pointer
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
# The further pictures of a JPEG or HEIC file are previews and depth maps.
_ANIMATED_FORMATS = ('PNG', 'GIF', 'WEBP', 'AVIF')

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
    pages: int = 1  # more in a TIFF stack or an animation
    deep: bool = False  # whether a sample takes 16 bits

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
    bits: int | None = None  # how many of 16 bits the values span, where the file says so
    has_opacity: bool = True  # false where a TIFF's second or fourth band is something else, such as infrared


def read_header(path: Path) -> Header:
    with _opened(path) as (_, header):
        return header


def decode(path: Path, at_least: tuple[int, int] | None = None) -> Decoded:
    """The one picture in a file. A JPEG may be reduced, to no less than `at_least` once upright."""
    with _opened(path) as (source, header):
        if header.pages > 1:
            raise MmcosError(f'{path} is a stack of {header.pages:,} pages; save each as a file of its own')
        if at_least is not None and isinstance(source, Image.Image):
            source.draft(None, at_least if header.orientation > 4 else at_least[::-1])
        return _page(path, source, header, 0)


def decode_pages(path: Path, step: int = 1) -> Iterator[Decoded]:
    """The pages of a stack or the frames of an animation, one at a time. A plain picture has one."""
    with _opened(path) as (source, header):
        for number in range(0, header.pages, step):
            yield _page(path, source, header, number)


def _page(path: Path, source: 'Image.Image | list[TiffPage]', header: Header, number: int) -> Decoded:
    if not isinstance(source, Image.Image):
        from mmcos.imaging import tiff

        page = source[number]
        pixels, palette = tiff.pixels_of(page)
        return Decoded(pixels, header.orientation, palette, tiff.stated_bits(page), tiff.has_opacity(page))
    if header.pages > 1:
        source.seek(number)
    elif header.deep and source.format == 'PNG':
        import imagecodecs  # Pillow keeps only the high byte of colours, which empties a 0/1 mask

        data = path.read_bytes()
        # A PNG that gives its significant bits has its values stretched over all 16.
        stretched = b'sBIT' in data[: data.find(b'IDAT')]
        return Decoded(imagecodecs.png_decode(data), header.orientation, bits=16 if stretched else None)
    # Pillow stretches a PGM from the white that its header gives, unless that is the type's own.
    stretched = source.format == 'PPM' and source.tile[0][0] != 'raw'  # type: ignore[attr-defined]
    return replace(from_pillow(source), bits=16 if stretched else None)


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
def _opened(path: Path) -> Iterator[tuple['Image.Image | list[TiffPage]', Header]]:
    """A Pillow image or a TIFF's pages, within the pixel limit. Any failure in the block names the file."""
    suffix = path.suffix.lower()
    too_large = f'{path} is over the limit of {MAX_PIXELS // 10**6} megapixels; reduce or tile it'
    if suffix not in IMAGE_SUFFIXES:
        raise MmcosError(f'{path} is not of a supported type ({" ".join(IMAGE_SUFFIXES)})')
    try:
        if suffix in TIFF_SUFFIXES:
            import tifffile  # slow to import, and most sets have no TIFF

            from mmcos.imaging.tiff import pages_of

            with tifffile.TiffFile(path) as file:
                pages = pages_of(file)
                if any(page.imagelength * page.imagewidth > MAX_PIXELS for page in pages):
                    raise MmcosError(too_large)
                first = pages[0]
                size, deep = (first.imagelength, first.imagewidth), 8 < first.bitspersample <= 16
                orientation = valid_orientation(first.tags.valueof(ORIENTATION_TAG))
                yield pages, Header(size, orientation, len(pages), deep)
        else:
            with Image.open(path, formats=_PILLOW_FORMATS) as image:
                if image.height * image.width > MAX_PIXELS:
                    raise MmcosError(too_large)
                exif = png_exif(path) if image.format == 'PNG' else image.info.get('exif')
                frames = getattr(image, 'n_frames', 1) if image.format in _ANIMATED_FORMATS else 1
                deep = image.mode == 'I' or (image.format == 'PNG' and ';16' in str(image.tile[0][3]))
                yield image, Header((image.height, image.width), exif_orientation(exif), frames, deep)
    except MmcosError:
        raise
    except Image.DecompressionBombError:
        raise MmcosError(too_large) from None
    except UnidentifiedImageError:
        refuse_pointer(path)
        raise MmcosError(f'{path} cannot be read: it is empty, damaged or not a {suffix} image') from None
    except MemoryError:
        raise MmcosError(f'{path} cannot be read: out of memory') from None
    except Exception as error:  # each codec has its own errors for a damaged file
        if not isinstance(error, OSError):
            refuse_pointer(path)
        raise MmcosError(f'{path} cannot be read: {getattr(error, "strerror", None) or error}') from error
