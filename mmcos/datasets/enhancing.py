"""The papers' photometric augmentation, which mmseg lacks."""

from collections.abc import Sequence

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmseg.registry import TRANSFORMS

from mmcos.datasets.loading import Sample, on_each_image

_LUMA = np.array([0.114, 0.587, 0.299])  # of BGR
_SMOOTH = np.array([[1, 1, 1], [1, 5, 1], [1, 1, 1]], np.float32) / 13


@TRANSFORMS.register_module()
class RandomEnhance(BaseTransform):
    """Scales the brightness, contrast, colour and sharpness of `img`, as Pillow's `ImageEnhance` does."""

    def __init__(
        self,
        brightness: Sequence[float] = (0.5, 1.5),
        contrast: Sequence[float] = (0.5, 1.5),
        colour: Sequence[float] = (0.0, 2.0),
        sharpness: Sequence[float] = (0.0, 3.0),
    ) -> None:
        self.ranges = np.array([brightness, contrast, colour, sharpness])

    def transform(self, results: Sample) -> Sample:
        factors = np.random.uniform(*self.ranges.T)
        results['img'] = on_each_image(lambda image: _enhance(image, *factors), results['img'])
        return results


def _enhance(
    image: np.ndarray, brightness: float, contrast: float, colour: float, sharpness: float
) -> np.ndarray:
    image = cv2.convertScaleAbs(image, alpha=brightness)
    grey = _LUMA @ cv2.mean(image)[:3]
    image = cv2.addWeighted(image, contrast, image, 0, grey * (1 - contrast))
    image = cv2.transform(image, colour * np.eye(3) + (1 - colour) * _LUMA)
    kernel = (1 - sharpness) * _SMOOTH
    kernel[1, 1] += sharpness
    return cv2.filter2D(image, -1, kernel)
