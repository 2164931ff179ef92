"""How many of a mask's separate objects a prediction finds."""

import cv2
import numpy as np

# A tenth is enough to point someone at a thin crack, and more than a stray pixel on a large object.
FOUND_SHARE = 0.1


def count_objects(marked: np.ndarray, mask: np.ndarray) -> tuple[int, int]:
    """The 8-connected parts of a uint8 0/1 mask, and those with FOUND_SHARE of their pixels marked, as 1."""
    left, top, width, height = cv2.boundingRect(mask)
    if not width:
        return 0, 0
    box = np.s_[top : top + height, left : left + width]
    inside, hit = mask[box], marked[box]
    count, labels = cv2.connectedComponents(inside, connectivity=8)
    if count == 2:  # Most masks hold one object, which needs no tally by label.
        return 1, int(cv2.countNonZero(hit & inside) / cv2.countNonZero(inside) >= FOUND_SHARE)
    on_object = inside.view(bool)
    owners = labels[on_object]
    shares = np.bincount(owners, hit[on_object])[1:] / np.bincount(owners)[1:]
    return count - 1, int((shares >= FOUND_SHARE).sum())
