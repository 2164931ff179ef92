"""From a map of logits to objects. The threshold says which regions count, and the outline how far they reach."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

import cv2
import numpy as np

from mmcos.inference.decision import cutoff, score_of

# A speck has under this share of the largest object's area, and is faint or has only a few pixels.
_SPECK_SHARE, _SPECK_FAINT, _SPECK_PIXELS = 0.05, 0.5, 25
_DOUBTFUL = 0.25  # the probability from which a region is worth showing


@dataclass(frozen=True)
class FoundObject:
    """A connected region. Positions are in pixels, from the photo's top left corner."""

    area: int
    box: tuple[int, int, int, int]  # left, top, width and height
    centre: tuple[float, float]  # x and y of its centre of mass
    confidence: float  # the highest score inside it
    mask: np.ndarray = field(repr=False, compare=False)  # bool, within the box

    @property
    def window(self) -> tuple[slice, slice]:
        """Its box, as an index into the photo."""
        left, top, width, height = self.box
        return slice(top, top + height), slice(left, left + width)

    def outline(self) -> list[int]:
        """One polygon x, y, x, y... along its pixels' edges. A hole is joined to it by a cut of no width."""
        # Contours run through the centres of pixels, which at twice the size lie next to the corners.
        doubled = self.mask.repeat(2, 0).repeat(2, 1).astype(np.uint8)
        rings, _ = cv2.findContours(doubled, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
        path = (np.concatenate(rings)[:, 0] + 1) // 2
        if len(rings) > 1:
            path = _joined(path, np.array([len(ring) for ring in rings]))
        path = path[(path != np.roll(path, 1, 0)).any(1)]
        heading = np.sign(path - np.roll(path, 1, 0))
        return (path[(heading != np.roll(heading, -1, 0)).any(1)] + self.box[:2]).ravel().tolist()


def mask_of(objects: Iterable[FoundObject], size: tuple[int, int]) -> np.ndarray:
    mask = np.zeros(size, bool)
    for found in objects:
        mask[found.window] |= found.mask
    return mask


def _joined(corners: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """One path through closed rings. Each hole hangs, by its top left corner, from the next edge to the left."""
    ends = lengths.cumsum()
    starts = ends - lengths
    following = np.arange(1, len(corners) + 1)
    following[ends - 1] = starts
    places = corners[:, 1].astype(np.int64) << 32 | corners[:, 0]  # in reading order
    order = places.argsort()
    rank = order.argsort()
    first, *holes = order[np.sort(np.minimum.reduceat(rank, starts))].tolist()
    hooks = order[places[order].searchsorted(places[holes]) - 1].tolist()
    corner_of, after = list(range(len(corners))), following.tolist()
    for hole, hook in zip(holes, hooks):  # the path passes both ends of a cut twice
        corner_of += [hole, hook]
        after += [after[hole], after[hook]]
        after[hook], after[hole] = len(after) - 2, len(after) - 1
    path = []
    for _ in after:
        path.append(corner_of[first])
        first = after[first]
    return corners[path]


def find_objects(
    logits: np.ndarray, threshold: float, min_area: int, outline: float | None
) -> list[FoundObject]:
    """The regions with `min_area` pixels above the threshold, the most confident first."""
    cut = cutoff(threshold)
    edge = min(cut, cutoff(0.5)) if outline is None else cutoff(outline)
    left, top, width, height = cv2.boundingRect((logits > min(cut, edge)).view(np.uint8))
    if not width:
        return []
    part = logits[top : top + height, left : left + width]
    pixels = _large(part > cut, min_area)
    if edge < cut:
        pixels = _holding(part > edge, pixels)
    elif edge > cut:  # an object that stays below the outline must not vanish
        pixels &= (part > edge) | ~_holding(pixels, part > edge)
    _, labels, stats, centres = cv2.connectedComponentsWithStats(pixels.view(np.uint8))
    found = []
    for label, (x, y, width, height, area) in enumerate(stats[1:].tolist(), 1):
        window = np.s_[y : y + height, x : x + width]
        mask = labels[window] == label
        peak = float(part[window][mask].max())
        across, down = centres[label].tolist()
        box, centre = (left + x, top + y, width, height), (left + across + 0.5, top + down + 0.5)
        found.append((peak, FoundObject(area, box, centre, score_of(peak, threshold), mask)))
    found.sort(key=lambda pair: -pair[0])
    if min_area == 1 or not found:
        return [one for _, one in found]
    main_peak, main = max(found, key=lambda pair: pair[1].area)
    faint = _SPECK_FAINT * main_peak + (1 - _SPECK_FAINT) * min(cut, edge)
    return [
        one
        for peak, one in found
        if one.area >= _SPECK_SHARE * main.area or (peak >= faint and one.area >= _SPECK_PIXELS)
    ]


def find_doubtful(logits: np.ndarray, mask: np.ndarray, min_area: int) -> np.ndarray:
    """The pixels of the regions that the model suspects, and that do not count. Outlined at 0.5 if they reach it."""
    suspected, likely = (logits > cutoff(level) for level in (_DOUBTFUL, 0.5))
    apart = (suspected & ~_holding(suspected, likely | mask)) | (likely & ~_holding(likely, mask))
    return _large(apart, min_area)


def image_logit(logits: np.ndarray, min_area: int) -> float:
    """The highest logit that `min_area` connected pixels all reach."""
    if min_area <= 1:
        return float(logits.max())
    levels = np.sort(logits, None)
    low, high = -1, len(levels) - min_area  # an object reaches levels[low], and none is above levels[high]
    while low < high:
        middle = (low + high + 1) // 2
        stats = cv2.connectedComponentsWithStats((logits >= levels[middle]).view(np.uint8))[2]
        low, high = (middle, high) if stats[1:, cv2.CC_STAT_AREA].max() >= min_area else (low, middle - 1)
    return float(levels[low]) if low >= 0 else -math.inf


def _large(pixels: np.ndarray, min_area: int) -> np.ndarray:
    """The regions of at least that area. Here and above, diagonal neighbours are joined."""
    if min_area <= 1:
        return pixels
    _, labels, stats, _ = cv2.connectedComponentsWithStats(pixels.view(np.uint8))
    return pixels & (stats[:, cv2.CC_STAT_AREA] >= min_area)[np.asarray(labels, np.int32)]


def _holding(pixels: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """The regions that hold a seed."""
    holding = np.zeros(pixels.shape, bool)
    left, top, width, height = cv2.boundingRect(pixels.view(np.uint8))
    if width:
        window = np.s_[top : top + height, left : left + width]
        count, labels = cv2.connectedComponents(pixels[window].view(np.uint8))
        chosen = np.zeros(count, bool)
        chosen[labels[seeds[window] & pixels[window]]] = True
        holding[window] = chosen[np.asarray(labels, np.int32)]
    return holding
