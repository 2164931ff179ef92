"""What a folder of saved maps means, and the maps that cannot be scored as they are."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mmcos.errors import MmcosError
from mmcos.imaging.decoding import decode
from mmcos.imaging.reading import read_image, read_map
from mmcos.scoring.levels import count_levels
from mmcos.scoring.measures import HALF

# Grey that was saved in a lossy colour format stays well within this.
_TINT = 32
_ASPECT_TOLERANCE = 0.02


def holds_labels(maps: Sequence[Path]) -> bool:
    """Whether the maps hold only zero and one dark level, as 0/1 labels do.

    The folder decides, since a single probability map of a sound image can look the same.
    """
    levels: set[int] = set()
    for path in maps:
        levels.update(np.flatnonzero(count_levels(read_map(path))).tolist())
        if len(levels - {0}) > 1 or max(levels) >= HALF:
            return False
    return len(levels) == 2


def check_grey(path: Path) -> None:
    """Refuse a photo, an overlay or a heat map, whose brightness is no probability. Two colours are labels."""
    if np.ptp(read_image(path), axis=2).max() > _TINT and np.count_nonzero(count_levels(read_map(path))) > 2:
        raise MmcosError(f'{path} is a colour picture. Only grey maps of probabilities can be scored.')


def check_range(maps: Sequence[Path]) -> None:
    """Refuse 16-bit maps that all stay below half, since they may count only to 1, to 255 or to 4,095."""
    if decode(maps[0]).pixels.dtype == np.uint16 and all(read_map(path).max() < HALF for path in maps):
        raise MmcosError(
            f'{maps[0]} is a 16-bit file, but no map beside it reaches half of 65,535, so the value that means '
            'probability 1 is unknown. Save the maps as 8-bit, from 0 to 255.'
        )


def check_upright(path: Path, shape: tuple[int, ...], mask_shape: tuple[int, ...]) -> None:
    """Refuse a map that has its mask's proportions on their side. Which way it was turned is unknown."""
    aspect, wanted = (math.log(height / width) for height, width in (shape, mask_shape))
    if shape != mask_shape and (
        shape == mask_shape[::-1] or abs(aspect + wanted) < _ASPECT_TOLERANCE < abs(aspect - wanted) / 2
    ):
        raise MmcosError(
            f'{path} is {shape[1]} x {shape[0]} and its mask is {mask_shape[1]} x {mask_shape[0]}, so one of them '
            'is rotated. Save both upright. If only the photo has an EXIF rotation, `mmcos compare` turns the mask.'
        )
