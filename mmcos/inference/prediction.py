"""One image's result."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from mmcos.errors import MmcosError
from mmcos.imaging.resizing import resize_map
from mmcos.inference.backend import Maps, Size
from mmcos.inference.objects import FoundObject, cutoff, find_objects, image_score


def check_decision(threshold: float, min_area: int) -> None:
    if not 0 < threshold < 1:
        raise MmcosError(f'The threshold is a probability above 0 and below 1, such as 0.5, not {threshold}.')
    if min_area < 0:
        raise MmcosError(f'The least area is a number of pixels, not {min_area}.')


@dataclass(frozen=True, eq=False, repr=False)
class Prediction:
    """Each array has the input's size, and is made when it is first read.

    `dataclasses.replace(prediction, threshold=0.8)` decides anew without running the network again.
    """

    maps: Maps  # at the network's size
    size: Size
    threshold: float = 0.5
    min_area: int = 0
    align_corners: bool = False
    restore: Callable[[], Maps] | None = None  # runs the network again, with its last restoration

    def __post_init__(self) -> None:
        check_decision(self.threshold, self.min_area)

    @cached_property
    def logits(self) -> np.ndarray:
        return resize_map(self.maps.logits[..., 0], self.size, self.align_corners)

    @cached_property
    def probability(self) -> np.ndarray:
        """float32 (H,W), from 0 to 1, not stretched."""
        return to_probability(self.logits)

    @cached_property
    def mask(self) -> np.ndarray:
        """bool (H,W): the pixels of the `objects`."""
        if self.min_area <= 1:
            return self.logits > cutoff(self.threshold)
        mask = np.zeros(self.size, bool)
        for found in self.objects:
            left, top, width, height = found.box
            mask[top : top + height, left : left + width] |= found.mask
        return mask

    @cached_property
    def objects(self) -> list[FoundObject]:
        """The regions above `threshold` that have at least `min_area` pixels, the most confident first."""
        return find_objects(self.logits, cutoff(self.threshold), self.min_area)

    @cached_property
    def score(self) -> float:
        """How sure the model is that there is an object: one is found when this is above `threshold`."""
        return image_score(self.logits, self.min_area)

    @cached_property
    def restored(self) -> np.ndarray | None:
        """uint8 RGB (H,W,3), enlarged from the network's size. None for a model that does not restore."""
        restored = (self.restore() if self.restore else self.maps).restored
        if restored is None:
            return None
        return cv2.resize(to_bytes(restored), self.size[::-1], interpolation=cv2.INTER_CUBIC)


def to_probability(logits: np.ndarray) -> np.ndarray:
    odds = np.negative(logits)  # all in place from here, as a map can be large
    np.exp(np.minimum(odds, 80, out=odds), out=odds)
    return np.reciprocal(np.add(odds, 1, out=odds), out=odds)


def to_bytes(values: np.ndarray) -> np.ndarray:
    """From floats in [0,1]."""
    return cv2.convertScaleAbs(values.reshape(len(values), -1), alpha=255).reshape(values.shape)
