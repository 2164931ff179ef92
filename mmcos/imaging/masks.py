"""What the values of a mask or a scribble mean."""

from pathlib import Path

import cv2
import numpy as np

from mmcos.errors import MmcosError
from mmcos.imaging.decoding import Decoded, Header, decode, read_header, upright
from mmcos.imaging.pairing import name_some
from mmcos.imaging.reading import to_8_bit

UNLABELLED = 255
_THRESHOLD = 128
# How far compression and feathering move a flat area from its level, of 255.
_TOLERANCE = 32


def read_mask(path: str | Path, image: Path | None = None) -> np.ndarray:
    """Boolean HxW, upright. With `image`, it is in that image's upright frame, and must have its size.

    A mask of zero and one other value has that value as foreground. Any other is thresholded above 128
    of 255. One that looks like several classes, or whose content the threshold erases, is an error.
    """
    path = Path(path)
    decoded = decode(path)
    return _aligned(_foreground(_values(decoded, path), path), decoded.orientation, path, image)


def read_scribble(path: str | Path, image: Path | None = None) -> np.ndarray:
    """uint8 HxW: 0 background, 1 foreground, 255 unlabelled. The file holds 2, 1 and 0 for these."""
    path = Path(path)
    decoded = decode(path)
    values = decoded.pixels if decoded.palette is not None else _values(decoded, path)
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


def _values(decoded: Decoded, path: Path) -> np.ndarray:
    """HxW, or HxWx3 for a mask in colour, with palette and alpha resolved."""
    pixels = decoded.pixels
    if decoded.palette is not None:
        used = decoded.palette[np.flatnonzero(np.bincount(pixels.ravel()))]
        black = ~used[:, :3].any(axis=1)
        # Optimisers reorder a palette, so where it shows black or only white, the look counts, not the index.
        if len(used) <= 2 and black.sum() != 1 and used.min() < 255:
            return pixels
        pixels = decoded.palette[pixels]
    if pixels.ndim == 2:
        return pixels
    if pixels.shape[2] in (2, 4):
        pixels, alpha = pixels[..., :-1], pixels[..., -1]
        if alpha.min() != alpha.max():
            opacity = to_8_bit(alpha, str(path))
            painted = pixels[opacity > 0]
            if (painted == painted[:1]).all():  # one paint on a clear layer
                return alpha
            pixels = (pixels * (opacity[..., None] / np.float32(opacity.max()))).astype(pixels.dtype)
    first = pixels[..., 0]
    grey = all(np.array_equal(first, pixels[..., channel]) for channel in range(1, pixels.shape[2]))
    return np.ascontiguousarray(first) if grey else pixels


def _foreground(values: np.ndarray, path: Path) -> np.ndarray:
    level = values if values.ndim == 2 else _brightest(values)
    top = level.max()
    marked = level != 0
    count = np.count_nonzero(marked)
    if count == 0:
        return marked
    if values.ndim == 2:
        one_value = np.count_nonzero(level == top) == count
    else:
        one_value = (values[marked] == values[marked][0]).all()
    # A mask of one flat value is full only if that value could be a label; dim grey is a mistake.
    if one_value and (count < marked.size or top == 1 or top >= _THRESHOLD):
        return marked

    if values.dtype.kind == 'f' and 1.01 < top <= 255:
        values = values / 255
    scaled = np.atleast_3d(to_8_bit(values, str(path)))
    foreground = _brightest(scaled) > _THRESHOLD
    if not foreground.any():
        raise MmcosError(
            f'{path} holds {name_some(np.unique(level), 5)}, and none is above half of full scale, so it '
            'would be empty; if these are several classes, save the object as 255 and the rest as 0'
        )
    if classes := _classes(scaled):
        raise MmcosError(
            f'{path} looks like several classes, with areas of {name_some(classes, 5)}; '
            'save the object as 255 and the rest as 0'
        )
    if foreground.all() and np.ptp(scaled, axis=(0, 1)).max() > _TOLERANCE:
        raise MmcosError(f'{path} has no dark background; save the object as 255 and the rest as 0')
    return foreground


def _brightest(colours: np.ndarray) -> np.ndarray:
    # Many times faster than `max` over a short last axis.
    return np.maximum.reduce([colours[..., channel] for channel in range(colours.shape[2])])


def _classes(colours: np.ndarray) -> list[object]:
    """The solid areas' values, if they are not one object on a background. Soft edges are not solid."""
    channels = colours.shape[2]
    # One number per colour; float32 holds 24 bits exactly.
    code = colours[..., 0] if channels == 1 else colours @ np.array([65536, 256, 1], np.float32)
    flat = cv2.morphologyEx(code, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) == 0
    codes, on_edges = np.unique(code[~flat], return_counts=True)
    # Nearly every pixel is flat and at one of the two ends, so leaving black out saves most of the work.
    flat_codes, inside = np.unique(code[flat & (code > 0)], return_counts=True)
    edge_count = dict(zip(codes.tolist(), on_edges.tolist()))
    solid = [int(c) for c, n in zip(flat_codes.tolist(), inside) if n >= max(9, edge_count.get(c, 0))]
    areas = np.array([list(c.to_bytes(channels, 'big')) for c in solid], int).reshape(-1, channels)
    # Among a few exact labels, even 1 is a class. Among many values, it is noise in the background.
    floor = int(_brightest(colours).min())
    floor = (floor if floor <= _THRESHOLD else 0) + (_TOLERANCE if len(codes) > 8 else 0)
    areas = areas[areas.max(axis=1) > floor]
    if len(areas) == 0 or (
        areas.max(axis=1).min() > _THRESHOLD and np.ptp(areas, axis=0).max() <= _TOLERANCE
    ):
        return []
    return [area[0] if channels == 1 else tuple(area) for area in areas.tolist()]
