"""A method's worst images, as small pictures."""

from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from mmcos.imaging.reading import read_image
from mmcos.parallel import parallel_map
from mmcos.scoring.labels import LABELS
from mmcos.scoring.levels import count_levels, stretch_levels
from mmcos.scoring.results import SetResult

_SIDE = 256
# Taken from white in proportion to the error, leaving orange and blue. In OpenCV's order, BGR.
_FALSE_ALARM_INK = 255 - np.array([0, 94, 213])
_MISS_INK = 255 - np.array([178, 114, 0])


class Case(NamedTuple):
    name: str
    score: float
    pictures: dict[str, bytes]  # JPEG files, by caption.


def worst_cases(result: SetResult, measure: str, count: int, workers: int | None = None) -> list[Case]:
    """The worst first."""
    scores = result.values[measure]
    order = np.argsort(-scores if LABELS[measure].lower_is_better else scores, kind='stable')
    return list(parallel_map(partial(_case, result, measure), order[:count], workers))


def error_map(prediction: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """BGR: white where a prediction in [0, 1] is right, orange for false alarms and blue for misses."""
    false_alarms, misses = shrink(prediction * ~mask), shrink((1 - prediction) * mask)
    ink = false_alarms[..., None] * _FALSE_ALARM_INK + misses[..., None] * _MISS_INK
    return (255 - ink).round().clip(0, 255).astype(np.uint8)


def _case(result: SetResult, measure: str, index: int) -> Case:
    sample = result.samples[index]
    mask = sample.read_mask()
    prediction = sample.read_map(mask.shape)
    stretched = stretch_levels(count_levels(prediction)).astype(np.float32)[prediction]
    pictures = {'Image': shrink(read_image(sample.photo))[..., ::-1]} if sample.photo else {}
    pictures |= {
        'Truth': shrink(mask * np.uint8(255)),
        'Prediction': shrink(prediction),
        'Error': error_map(stretched, mask),
    }
    files = {
        caption: cv2.imencode('.jpg', picture, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()
        for caption, picture in pictures.items()
    }
    return Case(sample.name, float(result.values[measure][index]), files)


def shrink(picture: np.ndarray, side: int = _SIDE) -> np.ndarray:
    height, width = picture.shape[:2]
    scale = min(side / max(height, width), 1)
    size = (max(round(width * scale), 1), max(round(height * scale), 1))
    return cv2.resize(picture, size, interpolation=cv2.INTER_AREA)
