"""A second pass over a small find, on a crop that keeps the detail which resizing the whole photo lost."""

import numpy as np

from mmcos.imaging.resizing import resize_map, resize_photo
from mmcos.inference.backend import Size
from mmcos.inference.objects import find_objects

MARGIN = 1.6  # the crop's sides, over those of the box around what the first pass found
LEAST_SIDE = 0.25  # of the photo's
MOST_AREA = 0.3  # of the photo's. A larger crop shows little that is new
WEIGHT = 0.8  # of the second pass's logits
_FADE = 0.1  # the share of each side over which that weight rises, so that the crop leaves no seam
Box = np.ndarray  # the top left and bottom right corners, as (y, x) shares of the photo's sides


def detail_of(photo: np.ndarray, size: Size) -> np.ndarray:
    """No more of the photo than the smallest crop can use, as many may wait for the network."""
    needed = [min(have, round(side / LEAST_SIDE)) for have, side in zip(photo.shape, size)]
    return photo if needed == list(photo.shape[:2]) else resize_photo(photo, needed)


def choose_crop(logits: np.ndarray, detail: Size) -> Box | None:
    """None where the first pass's (H,W) map needs no second. No threshold comes in, so it may change later."""
    if not (objects := find_objects(logits, 0.5, 0, None)):
        return None
    corner, extent = np.array([one.box for one in objects]).reshape(-1, 2, 2).transpose(1, 0, 2)[..., ::-1]
    start, end = corner.min(0) / logits.shape, (corner + extent).max(0) / logits.shape
    sides = np.clip(MARGIN * (end - start), LEAST_SIDE, 1)
    if sides.prod() > MOST_AREA:
        return None
    start = np.clip((start + end - sides) / 2, 0, 1 - sides)
    return np.array([np.floor(start * detail), np.ceil((start + sides) * detail).clip(max=detail)]) / detail


def crop(pixels: np.ndarray, box: Box) -> np.ndarray:
    """A view."""
    (top, left), (bottom, right) = np.rint(box * pixels.shape[:2]).astype(int)
    return pixels[top:bottom, left:right]


def blend(first: np.ndarray, second: np.ndarray, box: Box, detail: Size, align_corners: bool) -> np.ndarray:
    """Both passes' logits as one map of the size `detail`."""
    whole = resize_map(first, detail, align_corners).copy()
    part = crop(whole, box)
    fades = (_fade(length, start > 0, end < 1) for length, (start, end) in zip(part.shape, box.T))
    part += WEIGHT * np.outer(*fades) * (resize_map(second, part.shape, align_corners) - part)
    return whole


def _fade(length: int, rises: bool, falls: bool) -> np.ndarray:
    """At the photo's own edge there is no seam to hide."""
    ramp = np.minimum((np.arange(length, dtype=np.float32) + 0.5) / (_FADE * length), 1)
    return ramp**rises * ramp[::-1] ** falls
