"""Running a network over a photo of any size, in overlapping tiles that blend without seams."""

import math
from collections.abc import Callable
from itertools import product

import numpy as np

from mmcos.imaging.resizing import pad_to
from mmcos.inference.backend import Maps, Size

_OVERLAP = 0.25  # the least share of a tile that its neighbour also covers


def run_in_tiles(photo: np.ndarray, tile: Size, run: Callable[[np.ndarray], Maps], batch_size: int) -> Maps:
    """The maps (H,W,C) of a photo (H,W,3). Only those and one batch of tiles are held at a time."""
    height, width = photo.shape[:2]
    photo = pad_to(photo, tile)
    rows, columns = (_windows(length, side) for length, side in zip(photo.shape, tile))
    places = list(product(rows, columns))
    whole = None
    for start in range(0, len(places), batch_size):
        batch = places[start : start + batch_size]
        parts = run(np.stack([photo[down, across] for (down, _), (across, _) in batch]))
        whole = whole or parts.each(lambda maps: np.zeros((*photo.shape[:2], maps.shape[-1]), np.float32))
        for index, ((down, vertical), (across, horizontal)) in enumerate(batch):
            weights = np.outer(vertical, horizontal)[..., None]
            for total, part in zip(whole, parts):
                if total is not None and part is not None:
                    total[down, across] += weights * part[index]
    assert whole is not None
    return whole.each(lambda maps: maps[:height, :width])


def _windows(length: int, side: int) -> list[tuple[slice, np.ndarray]]:
    """Evenly spread windows, each with weights that fade to its edges. At every pixel they sum to one."""
    count = math.ceil((length - side) / (side * (1 - _OVERLAP))) + 1
    spans = [slice(start, start + side) for start in np.linspace(0, length - side, count).round().astype(int)]
    fade = np.sin(np.pi * (np.arange(side) + 0.5) / side) ** 2
    total = np.zeros(length)
    for span in spans:
        total[span] += fade
    return [(span, (fade / total[span]).astype(np.float32)) for span in spans]
