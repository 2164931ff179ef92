"""What the pages of a TIFF and their samples mean. tifffile hands them over as they are stored."""

import re
import struct

import numpy as np
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage

_WHITES = {2**bits - 1: bits for bits in range(8, 16)}


def pages_of(file: TiffFile) -> list[TiffPage]:
    """The pictures, without the thumbnails, pyramid levels and stencils that are stored among them."""
    listed = [page.aspage() for page in file.pages] or [file.pages.first]
    if _is_cut_off(file, listed):
        raise ValueError('it is cut off')
    pages = [page for page in listed if not (page.is_reduced or page.is_mask)] or listed[:1]
    # Not every program marks its previews.
    pages = [page for page in pages if 2 * page.imagewidth > pages[0].imagewidth + 1 or page is pages[0]]
    if (file.imagej_metadata or {}).get('images', 1) > len(pages) or '"truncated": true' in pages[
        0
    ].description:
        raise ValueError('it lists only the first of its pages; save the stack as a sequence of images')
    return pages


def stated_bits(page: TiffPage) -> int | None:
    """How many bits the values of `pixels_of` span. Programs write 16 whatever the camera gave."""
    if 8 < page.bitspersample < 16:
        return 16  # they are stretched
    ome = re.search(r'SignificantBits="(\d\d?)"', page.parent.pages.first.description)
    white = 2 ** int(ome[1]) - 1 if ome else np.max(page.tags.valueof('MaxSampleValue', 0))
    return _WHITES.get(int(white))


def has_opacity(page: TiffPage) -> bool:
    return any(kind in (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA) for kind in page.extrasamples[-1:])


def pixels_of(page: TiffPage) -> tuple[np.ndarray, np.ndarray | None]:
    """Grey or RGB, with any further band, over the whole range of the type. Or indices, and their palette."""
    bits, colours = page.bitspersample, _colours(page)
    if page.samplesperpixel > 4 or page.imagedepth > 1:
        raise ValueError(f'its shape is {page.shape}; save it as grey or RGB')
    pixels = page.asarray()
    if page.axes == 'SYX':
        pixels = np.moveaxis(pixels, 0, -1)
    if colours == 'PALETTE':
        palette = np.asarray(page.colormap).T
        palette = palette >> (8 if palette.max() > 255 else 0)
        return pixels.astype(np.uint8 if bits <= 8 else np.uint16), palette.astype(np.uint8)
    if pixels.dtype.kind == 'u' and bits < 8 * pixels.itemsize:
        pixels = (pixels * (np.iinfo(pixels.dtype).max / (2**bits - 1))).round().astype(pixels.dtype)
    # tifffile marks every boolean array that it saves as white-is-zero, though True means foreground.
    if colours == 'MINISWHITE' and not (bits == 1 and page.is_shaped):
        pixels = ~pixels
    if colours == 'SEPARATED':
        inks = (pixels >> 8 * (pixels.itemsize - 1)).astype(np.uint8)
        pixels = np.asarray(Image.frombytes('CMYK', inks.shape[1::-1], inks.tobytes()).convert('RGB'))
    return pixels, None


def _is_cut_off(file: TiffFile, pages: list[TiffPage]) -> bool:
    """tifffile takes a link to a page beyond the file's end for the end of the stack."""
    handle = file.filehandle
    handle.seek(file.pages.next_page_offset or 0)
    link = handle.read(file.tiff.offsetsize).ljust(file.tiff.offsetsize, b'\0')
    ends = (offset + size for page in pages for offset, size in zip(page.dataoffsets, page.databytecounts))
    return max(*struct.unpack(file.tiff.offsetformat, link), *ends) > handle.size


def _colours(page: TiffPage) -> str:
    if 'PhotometricInterpretation' not in page.tags:  # some cameras and scanners leave it out
        return 'RGB' if page.samplesperpixel > 2 else 'MINISBLACK'
    colours = PHOTOMETRIC(page.photometric).name
    if colours == 'YCBCR' and page.compression == COMPRESSION.JPEG:
        return 'RGB'
    if colours not in ('MINISBLACK', 'MINISWHITE', 'RGB', 'PALETTE', 'SEPARATED'):
        raise ValueError(f'its colours are {colours}; save it as RGB')
    return colours
