"""What the masks of a set show: how large their objects are, and whether they are the wrong way round."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from mmcos.folders.content import spread
from mmcos.folders.pairing import Pair, read_truth
from mmcos.imaging.mask_rule import border_share
from mmcos.imaging.reading import read_image
from mmcos.parallel import parallel_map

_WHITE_BORDER = 0.7


@dataclass(frozen=True)
class Measured:
    pair: Pair
    cover: float  # the foreground's share of the image
    border: float  # and of its outermost pixels

    @classmethod
    def of(cls, pair: Pair, mask: np.ndarray) -> 'Measured':
        return cls(pair, np.count_nonzero(mask) / mask.size, border_share(mask))


def measure(pair: Pair, scribble: bool, whole: bool) -> Measured:
    for path in filter(None, (pair.image, pair.clean) if whole else ()):
        read_image(path, at_least=(1, 1))  # a reduced JPEG is still read to its last byte
    return Measured.of(pair, read_truth(pair, scribble, thorough=True) == 1)


def inverted(measured: Sequence[Measured]) -> tuple[list[Pair], bool]:
    """The pairs whose masks look like dark objects on white, and whether the whole set does.

    Such a mask is whiter along its border than inside. An object that fills the frame is the other way round.
    """
    drawn = [one for one in measured if 0 < one.cover < 1]
    found = [one.pair for one in drawn if one.border > max(one.cover, _WHITE_BORDER)]
    full = [one.pair for one in measured if one.cover == 1]
    if not drawn:
        return full, 0 < len(full) == len(measured)
    most = 2 * len(found) > len(drawn)
    # An all-white mask is an inverted empty one, unless the set's objects are large.
    return found + full * bool(most or np.median([one.cover for one in drawn]) < 0.5), most


def object_sizes(pairs: Sequence[Pair], limit: int = 200) -> list[tuple[int, int, float]]:
    """Height, width and the objects' typical thickness in pixels, for the non-empty masks of a sample."""
    return [size for size in parallel_map(_object_size, spread(pairs, limit)) if size]


def _object_size(pair: Pair) -> tuple[int, int, float] | None:
    mask = np.pad(read_truth(pair), 1).astype(np.uint8)
    count, labels, boxes, _ = cv2.connectedComponentsWithStats(mask)
    if count == 1:
        return None
    inside, peaks = mask > 0, np.zeros(count, np.float32)
    np.maximum.at(peaks, labels[inside].astype(np.intp), cv2.distanceTransform(mask, cv2.DIST_L2, 5)[inside])
    # Stray specks beside a large object would decide the median.
    areas = boxes[1:, cv2.CC_STAT_AREA]
    peak = np.median(peaks[1:][areas >= areas.max() / 100])
    return mask.shape[0] - 2, mask.shape[1] - 2, float(2 * peak - 1)
