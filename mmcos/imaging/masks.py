"""Masks and scribbles: their values, once palette and transparency are resolved, in the frame of their image."""

from pathlib import Path

import cv2
import numpy as np

from mmcos.errors import MmcosError, name_some
from mmcos.imaging.decoding import Decoded, Header, decode, read_header
from mmcos.imaging.mask_rule import MAX_LABELS, TOLERANCE, border_share, brightest, colour_codes, foreground
from mmcos.imaging.orientation import upright
from mmcos.imaging.reading import to_8_bit

UNLABELLED = 255


def read_mask(path: str | Path, image: Path | None = None, thorough: bool = False) -> np.ndarray:
    """Boolean HxW, upright. With `image`, it is in that image's upright frame, and must have its size.

    A mask of zero and one other value has that value as foreground. Any other is thresholded above 128
    of 255. One that looks like several classes, or whose content the threshold erases, is an error.
    In a soft or compressed mask, only `thorough` is sure to find a class of a few pixels.
    """
    path = Path(path)
    decoded = decode(path)
    return _aligned(foreground(values_of(decoded), path, thorough), decoded.orientation, path, image)


def read_scribble(path: str | Path, image: Path | None = None) -> np.ndarray:
    """uint8 HxW: 0 background, 1 foreground, 255 unlabelled. The file holds 2, 1 and 0 for these."""
    path = Path(path)
    decoded = decode(path)
    values = decoded.pixels
    if values.ndim == 3:
        values = _grey_if_possible(values[..., : 3 if values.shape[2] > 2 else 1])
    if values.ndim == 3 or not np.isin(values, (0, 1, 2)).all():
        raise MmcosError(
            f'{path} is not a scribble of 0 (unlabelled), 1 (foreground) and 2 (background): '
            f'it holds {name_some(np.unique(values), 5)}'
        )
    labels = np.array([UNLABELLED, 1, 0], np.uint8)[values.astype(np.uint8)]
    return _aligned(labels, decoded.orientation, path, image)


def mask_orientation(mask: Header, image: Header, mask_path: Path, image_path: Path) -> int:
    """The EXIF orientation that puts a mask in its image's upright frame."""
    if mask.size == image.size:
        return mask.orientation
    if mask.orientation == 1 and mask.stored_size == image.stored_size:
        return image.orientation  # drawn by a tool that ignored the photo's rotation
    raise MmcosError(
        f'{mask_path} is {mask.size[1]} x {mask.size[0]}, '
        f'but {image_path} is {image.size[1]} x {image.size[0]}'
    )


def _aligned(labels: np.ndarray, orientation: int, path: Path, image: Path | None) -> np.ndarray:
    if image is not None:
        header = Header((labels.shape[0], labels.shape[1]), orientation)
        orientation = mask_orientation(header, read_header(Path(image)), path, image)
    return np.ascontiguousarray(upright(labels, orientation))


def values_of(decoded: Decoded, by_paint: bool = False) -> np.ndarray:
    """HxW, or HxWx3 for a mask in colour. With `by_paint`, even a single paint on a clear layer keeps its colour."""
    pixels = decoded.pixels
    if decoded.palette is not None:
        count = len(decoded.palette)
        used = np.flatnonzero(cv2.calcHist([pixels], [0], None, [count], [0, count]))
        if len(used) <= 2 and (values := _two_entries(pixels, used, decoded.palette[used])) is not None:
            return values
        pixels = decoded.palette[pixels]
    if pixels.ndim == 3 and pixels.shape[2] in (2, 4):
        pixels = _without_alpha(pixels[..., :-1], pixels[..., -1], by_paint)
    return _grey_if_possible(pixels)


def classes_of(decoded: Decoded, limit: int) -> tuple[np.ndarray, dict[float, tuple[int | None, str]]]:
    """A code for each pixel and, for the first `limit` codes, their index or grey value, if any, and `R,G,B`."""
    palette = decoded.palette
    values = values_of(decoded, by_paint=True) if palette is None else decoded.pixels
    codes = colour_codes(to_8_bit(values, 'a mask')) if values.ndim == 3 else values
    if palette is not None:
        palette = palette[:, :3] * palette[:, 3:].all(axis=1, keepdims=True)  # a clear entry is black
    classes: dict[float, tuple[int | None, str]] = {}
    for code in np.unique(codes)[:limit].tolist() if limit else []:
        value = None if values.ndim == 3 else int(code)
        colour = (
            int(code).to_bytes(3, 'big')
            if value is None
            else [value] * 3
            if palette is None
            else palette[value]
        )
        classes[code] = value, ','.join(map(str, colour))
    return codes, classes


def _grey_if_possible(pixels: np.ndarray) -> np.ndarray:
    if pixels.ndim == 2:
        return pixels
    first = pixels[..., 0]
    grey = all(np.array_equal(first, pixels[..., channel]) for channel in range(1, pixels.shape[2]))
    return np.ascontiguousarray(first) if grey else pixels


def _two_entries(indices: np.ndarray, used: np.ndarray, colours: np.ndarray) -> np.ndarray | None:
    """The foreground of a palette of one or two entries, or None to judge it as any picture in colour."""
    # Optimisers reorder a palette, so an entry that is clear or black is the background at any index.
    for blank in (~colours[:, 3:].any(axis=1) & (colours.shape[1] == 4), ~colours[:, :3].any(axis=1)):
        if blank.sum() == 1:
            return indices != int(used[blank][0])
    if len(used) == 1:
        return np.ones(indices.shape, bool) if colours.min() == 255 else indices
    if used[0] != 0:
        return None
    # Index 0 is the background, unless the other entry is darker and also lines the border.
    first, second = colours[:, :3].sum(axis=1)
    marked = indices != 0
    if second < first and border_share(marked) > 0.5:
        return ~marked
    return None if colours[1].min() > 255 - TOLERANCE else marked  # white may be the paper


def _without_alpha(colours: np.ndarray, alpha: np.ndarray, by_paint: bool) -> np.ndarray:
    if alpha.max() == 0:
        # Either nothing is marked, or a program drew a mask and never set its alpha.
        drawn = not brightest(colours).all() and _is_drawing(colours.reshape(-1, colours.shape[2]))
        return colours if drawn else alpha
    if alpha.min() == alpha.max():
        return colours
    shown = alpha > (0 if by_paint else alpha.max() / 2)
    painted = colours[shown]
    if not painted.any():  # black paint would pass for the background
        return _stretched(alpha)
    if not by_paint and (
        (painted == painted[0]).all() or not _is_drawing(painted)
    ):  # one paint, or a cut-out
        return _stretched(alpha)
    return colours * shown[..., None]


def _stretched(alpha: np.ndarray) -> np.ndarray:
    """A see-through paint counts as a solid one."""
    return (alpha * np.float32(255 / alpha.max())).round().astype(np.uint8)


def _is_drawing(colours: np.ndarray) -> bool:
    """Whether NxC colours are nearly all a few flat paints, or black and white, as no photo is."""
    colours = colours[:: len(colours) // 10_000 + 1]
    if colours.dtype != np.uint8:
        colours = _stretched(colours) if colours.any() else colours.astype(np.uint8)
    counts = np.sort(np.unique(colour_codes(colours), return_counts=True)[1])
    black, white = (colours <= TOLERANCE).all(axis=1), (colours >= 255 - TOLERANCE).all(axis=1)
    flat = counts[-MAX_LABELS:].sum() > 0.9 * len(colours) and len(colours) > 4 * len(counts)
    return bool(flat or (black.any() and white.any() and (black | white).mean() > 0.9))
