"""One image's result."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from mmcos.imaging.resizing import resize_map
from mmcos.inference.backend import Maps, Size
from mmcos.inference.decision import check_decision, cutoff, score_of
from mmcos.inference.objects import FoundObject, find_doubtful, find_objects, image_logit, mask_of


@dataclass(frozen=True, eq=False, repr=False)
class Prediction:
    """Each array has the input's size, and is made when it is first read.

    `dataclasses.replace(prediction, threshold=80)` decides anew without running the network again.
    """

    maps: Maps  # at the network's size, or finer after a second look
    size: Size
    threshold: float = 0.5  # out of 100, or below 1 a probability. Scores come in the same unit
    min_area: int = 0  # 1 keeps every speck
    outline: float | None = None  # a probability; by default 0.5, or the threshold if that is lower
    align_corners: bool = False
    restore: Callable[[], np.ndarray] | None = None

    def __post_init__(self) -> None:
        check_decision(self.threshold, self.min_area, self.outline)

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
        return mask_of(self.objects, self.size)

    @cached_property
    def doubtful(self) -> np.ndarray:
        """bool (H,W): the regions that the model suspects, but that do not count as objects."""
        return find_doubtful(self.logits, self.mask, self.min_area)

    @cached_property
    def opacity(self) -> np.ndarray:
        """uint8 (H,W): the probability. Where the decision departs from it, all but the objects is clear."""
        levels = to_bytes(self.probability)
        return levels if np.array_equal(self.mask, self.logits > cutoff(0.5)) else levels * self.mask

    @cached_property
    def objects(self) -> list[FoundObject]:
        """The regions that pass `threshold` with `min_area` pixels, whole, the most confident first."""
        return find_objects(self.logits, self.threshold, self.min_area, self.outline)

    @cached_property
    def peak(self) -> float:
        """The logit behind `score`."""
        return image_logit(self.logits, self.min_area)

    @property
    def score(self) -> float:
        """How sure the model is that there is an object: one is found when this is above `threshold`."""
        return score_of(self.peak, self.threshold)

    @cached_property
    def restored(self) -> np.ndarray | None:
        """uint8 RGB (H,W,3), with the photo's own detail. None for a model that does not restore."""
        return self.restore() if self.restore else None


def to_probability(logits: np.ndarray) -> np.ndarray:
    odds = np.negative(logits)  # all in place from here, as a map can be large
    np.exp(np.minimum(odds, 80, out=odds), out=odds)
    return np.reciprocal(np.add(odds, 1, out=odds), out=odds)


def to_bytes(values: np.ndarray) -> np.ndarray:
    """From floats in [0,1]."""
    return cv2.convertScaleAbs(values.reshape(len(values), -1), alpha=255).reshape(values.shape)
