"""Showing a prediction on its photo."""

import cv2
import numpy as np

_TINT = (0, 255, 96)  # red would vanish on tissue


def overlay(photo: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """An RGB photo with its boolean mask tinted and outlined."""
    inside = mask.astype(np.uint8)
    tinted = cv2.transform(photo, np.column_stack([0.6 * np.eye(3), 0.4 * np.array(_TINT)]))
    picture = cv2.copyTo(tinted, inside, photo.copy())
    outlines, _ = cv2.findContours(inside, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    return cv2.drawContours(picture, outlines, -1, (255, 255, 255), max(max(mask.shape) // 400, 1))


def cut_out(photo: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """RGBA. Fully clear pixels are blanked, so that the file does not carry the hidden background."""
    return np.dstack([photo * (alpha > 0)[..., None], alpha])
