"""Showing a prediction on its photo."""

import cv2
import numpy as np

_TINT = (0, 255, 96)  # red would vanish on tissue
_DOUBT = (255, 224, 0)


def overlay(photo: np.ndarray, mask: np.ndarray, doubtful: np.ndarray | None = None) -> np.ndarray:
    """An RGB photo with its boolean mask tinted and outlined, and a thin line around what is doubtful."""
    inside = mask.astype(np.uint8)
    tinted = cv2.transform(photo, np.column_stack([0.6 * np.eye(3), 0.4 * np.array(_TINT)]))
    picture = cv2.copyTo(tinted, inside, photo.copy())
    width = max(max(mask.shape) // 400, 1)
    if doubtful is not None:
        _trace(picture, doubtful.astype(np.uint8), _DOUBT, (width + 1) // 2)
    _trace(picture, inside, (255, 255, 255), width)
    return picture


def _trace(picture: np.ndarray, regions: np.ndarray, colour: tuple[int, int, int], width: int) -> None:
    outlines, _ = cv2.findContours(regions, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    cv2.drawContours(picture, outlines, -1, colour, width)


def cut_out(photo: np.ndarray, levels: np.ndarray, own_alpha: np.ndarray | None = None) -> np.ndarray:
    """RGBA, no more opaque than the photo was. Clear pixels are blanked, so as not to carry what they hide."""
    alpha = levels if own_alpha is None else np.minimum(levels, own_alpha)
    return np.dstack([photo * (alpha > 0)[..., None], alpha])
