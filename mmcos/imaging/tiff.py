"""What the samples of a TIFF page mean. tifffile hands them over as they are stored."""

import numpy as np
from PIL import Image
from tifffile import COMPRESSION, PHOTOMETRIC, TiffPage


def tiff_pixels(page: TiffPage) -> tuple[np.ndarray, np.ndarray | None]:
    """Grey or RGB, with any alpha, over the whole range of the type. Or indices, and their palette."""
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


def _colours(page: TiffPage) -> str:
    if 'PhotometricInterpretation' not in page.tags:  # some cameras and scanners leave it out
        return 'RGB' if page.samplesperpixel > 2 else 'MINISBLACK'
    colours = PHOTOMETRIC(page.photometric).name
    if colours == 'YCBCR' and page.compression == COMPRESSION.JPEG:
        return 'RGB'
    if colours not in ('MINISBLACK', 'MINISWHITE', 'RGB', 'PALETTE', 'SEPARATED'):
        raise ValueError(f'its colours are {colours}; save it as RGB')
    return colours
