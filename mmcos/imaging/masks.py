"""Masks and scribbles, read in the frame of their image."""

from pathlib import Path

import numpy as np

from mmcos.errors import MmcosError, name_some
from mmcos.imaging.decoding import Header, decode, read_header
from mmcos.imaging.mask_rule import foreground
from mmcos.imaging.mask_values import grey_if_possible, values_of
from mmcos.imaging.orientation import upright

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
        values = grey_if_possible(values[..., : 3 if values.shape[2] > 2 else 1])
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
