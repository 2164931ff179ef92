"""From a map of logits to objects, and to one score for the image."""

import math
from dataclasses import dataclass, field

import cv2
import numpy as np


@dataclass(frozen=True)
class FoundObject:
    """A connected region. Positions are in pixels, from the photo's top left corner."""

    area: int
    box: tuple[int, int, int, int]  # left, top, width and height
    centre: tuple[float, float]  # x and y of its centre of mass
    confidence: float  # the highest probability inside it
    mask: np.ndarray = field(repr=False, compare=False)  # bool, within the box

    def outline(self) -> list[int]:
        """One polygon x, y, x, y... along its pixels' edges. A hole is joined to it by a cut of no width."""
        # Contours run through the centres of pixels, which at twice the size lie next to the corners.
        doubled = self.mask.repeat(2, 0).repeat(2, 1).astype(np.uint8)
        contours, _ = cv2.findContours(doubled, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        rings = [(contour[:, 0] + 1) // 2 + self.box[:2] for contour in contours]
        rings = [ring[(ring != np.roll(ring, 1, 0)).any(1)] for ring in rings]
        *holes, path = sorted(rings, key=lambda ring: cv2.contourArea(ring.astype(np.int32)))
        for hole in holes:
            nearest = int(np.abs(path - hole[0]).sum(1).argmin())
            path = np.concatenate([path[: nearest + 1], hole, hole[:1], path[nearest:]])
        return path.ravel().tolist()


def sigmoid(logit: float) -> float:
    """In double precision, which keeps scores apart long after float32 has rounded them all to 1."""
    return 1 / (1 + math.exp(min(-float(logit), 700)))


def cutoff(threshold: float) -> np.float32:
    """The logit of a probability. Rounded as the logits are, so that no score is above itself."""
    return np.float32(math.log(threshold / (1 - threshold)))


def find_objects(logits: np.ndarray, above: np.floating, min_area: int) -> list[FoundObject]:
    """The regions of at least `min_area` pixels, the most confident first. Diagonal neighbours are joined."""
    _, labels, stats, centres = cv2.connectedComponentsWithStats((logits > above).view(np.uint8))
    found = []
    for label in 1 + np.flatnonzero(stats[1:, cv2.CC_STAT_AREA] >= min_area):
        left, top, width, height, area = stats[label].tolist()
        window = np.s_[top : top + height, left : left + width]
        mask = labels[window] == label
        x, y = (centres[label] + 0.5).tolist()
        found.append(
            FoundObject(area, (left, top, width, height), (x, y), sigmoid(logits[window][mask].max()), mask)
        )
    return sorted(found, key=lambda one: -one.confidence)


def image_score(logits: np.ndarray, min_area: int) -> float:
    """The probability below which a threshold finds an object of at least `min_area` pixels."""
    if min_area <= 1:
        return sigmoid(logits.max())
    levels = np.sort(logits, None)
    low, high = -1, len(levels) - min_area  # an object reaches levels[low], and none is above levels[high]
    while low < high:
        middle = (low + high + 1) // 2
        areas = cv2.connectedComponentsWithStats((logits >= levels[middle]).view(np.uint8))[2][
            1:, cv2.CC_STAT_AREA
        ]
        low, high = (middle, high) if areas.max() >= min_area else (low, middle - 1)
    return sigmoid(levels[low]) if low >= 0 else 0.0
