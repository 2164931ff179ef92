"""Resizing, and the papers' augmentations that mmseg lacks."""

from collections.abc import Sequence

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmseg.registry import TRANSFORMS

from mmcos.datasets.loading import Sample

_LUMA = np.array([0.114, 0.587, 0.299])  # of BGR
_SMOOTH = np.array([[1, 1, 1], [1, 5, 1], [1, 1, 1]], np.float32) / 13


@TRANSFORMS.register_module()
class ResizeInput(BaseTransform):
    """Resizes `img` and the `seg_fields` to `size` (height, width). Writes `img_shape`.

    mmseg's `Resize` aliases large photos, and shifts masks by up to half a pixel.
    """

    def __init__(self, size: Sequence[int]) -> None:
        self.size = tuple(size)

    def transform(self, results: Sample) -> Sample:
        image, (height, width) = results['img'], self.size
        if image.shape[0] >= 2 * height or image.shape[1] >= 2 * width:
            halves = [
                cv2.resize(half, (width, height), interpolation=cv2.INTER_AREA) for half in _halves(image)
            ]
            results['img'] = _joined(halves)
        else:
            results['img'] = cv2.resize(image, (width, height))
        for key in results.get('seg_fields', ()):
            results[key] = cv2.resize(results[key], (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
        results['img_shape'] = self.size
        return results


@TRANSFORMS.register_module()
class RandomTrim(BaseTransform):
    """Crops `img` and the `seg_fields` by up to `pixels` of the mask, or by up to a `share` of each side."""

    def __init__(self, pixels: int = 30, share: float | None = None) -> None:
        self.pixels, self.share = pixels, share

    def transform(self, results: Sample) -> Sample:
        # The image may have been decoded at a fraction of the mask's size.
        image_size, mask_size = np.array(results['img'].shape[:2]), np.array(results['gt_seg_map'].shape)
        most = np.minimum(self.pixels / mask_size, 0.25) if self.share is None else self.share
        removed = (np.random.rand(2) * most * image_size).astype(int)
        start = np.random.randint(removed + 1)
        edges = np.array([start, start + image_size - removed])
        for key in ('img', *results['seg_fields']):
            (top, left), (bottom, right) = np.rint(edges * results[key].shape[:2] / image_size).astype(int)
            results[key] = results[key][top:bottom, left:right]
        results['img_shape'] = results['img'].shape[:2]
        return results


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
        results['img'] = _joined([_enhance(half, *factors) for half in _halves(results['img'])])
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


def _halves(image: np.ndarray) -> list[np.ndarray]:
    """The image and, if one is stacked on it, its clean counterpart."""
    return np.dsplit(image, 2) if image.shape[2:] == (6,) else [image]


def _joined(halves: list[np.ndarray]) -> np.ndarray:
    return halves[0] if len(halves) == 1 else np.dstack(halves)
