"""Finding a picture again after it was renamed, resized or saved anew."""

import cv2
import numpy as np
from scipy.spatial import KDTree

_SIDE = 16
_MAX_DIFFERENCE = 4  # of 255, in every cell
_MIN_CONTRAST = 8  # plain surfaces all look alike at this size


def thumbnail(image: np.ndarray) -> np.ndarray:
    return cv2.resize(image, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)


def lookalikes(known: list[np.ndarray], queries: list[np.ndarray]) -> list[tuple[int, int]]:
    """The indices (known, query) of thumbnails that show the same picture, at most one per query."""
    if not known or not queries:
        return []
    # A tree over the quadrants' colours finds a few candidates without comparing all pairs.
    _, nearest = KDTree(_quadrants(known)).query(_quadrants(queries), k=[1, 2, 3, 4])
    found = []
    for index, (query, candidates) in enumerate(zip(queries, nearest)):
        if query.std(axis=(0, 1)).max() < _MIN_CONTRAST:
            continue
        for candidate in candidates[candidates < len(known)]:
            if cv2.absdiff(known[candidate], query).max() <= _MAX_DIFFERENCE:
                found.append((int(candidate), index))
                break
    return found


def _quadrants(thumbnails: list[np.ndarray]) -> np.ndarray:
    return np.stack(thumbnails).reshape(-1, 2, _SIDE // 2, 2, _SIDE // 2, 3).mean(axis=(2, 4)).reshape(-1, 12)
