"""The transforms that resize, crop and warp an image together with its `seg_fields`."""

from collections.abc import Callable, Sequence
from functools import partial

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmseg.registry import TRANSFORMS

from mmcos.datasets.loading import Sample, on_each_image
from mmcos.imaging.resizing import pad_to, resize_photo

_TRIES = 10


def _move(
    results: Sample, image: Callable[[np.ndarray], np.ndarray], mask: Callable[[np.ndarray], np.ndarray]
) -> Sample:
    results['img'] = on_each_image(image, results['img'])
    for key in results.get('seg_fields', ()):
        results[key] = mask(results[key])
    results['img_shape'] = results['img'].shape[:2]
    return results


def _crop(pixels: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """edges: two corners, as shares of each side, since an image may be decoded smaller than its mask."""
    (top, left), (bottom, right) = np.rint(edges * pixels.shape[:2]).astype(int)
    return pixels[top : max(bottom, top + 1), left : max(right, left + 1)]


@TRANSFORMS.register_module()
class ResizeInput(BaseTransform):
    """Resizes to `size` (height, width). mmseg's `Resize` aliases large photos, and shifts masks."""

    def __init__(self, size: Sequence[int]) -> None:
        self.size = tuple(size)

    def transform(self, results: Sample) -> Sample:
        nearest = partial(cv2.resize, dsize=self.size[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        return _move(results, partial(resize_photo, size=self.size), nearest)


@TRANSFORMS.register_module()
class TileInput(BaseTransform):
    """In place of `ResizeInput` in testing: keeps the photo's scale, and has it run in tiles of `size`."""

    def __init__(self, size: Sequence[int]) -> None:
        self.size = tuple(size)

    def transform(self, results: Sample) -> Sample:
        results['tile'] = self.size
        return results


@TRANSFORMS.register_module()
class RandomTile(BaseTransform):
    """In place of `ResizeInput` in training: cuts a tile of `size`, at about the photo's own scale.

    Args:
        on_object: how often the tile of an image that has objects is put on one. Each is as likely,
            whatever its area.
        zoom: the most by which the scale changes, up or down.
    """

    def __init__(self, size: Sequence[int], on_object: float = 0.9, zoom: float = 1.25) -> None:
        self.size, self.on_object, self.zoom = tuple(size), on_object, zoom

    def transform(self, results: Sample) -> Sample:
        mask = results['gt_seg_map']
        window = np.rint(np.multiply(self.size, self.zoom ** np.random.uniform(-1, 1))).astype(int)
        room = np.maximum(mask.shape - window, 0)
        start = np.random.randint(room + 1)
        if np.random.rand() < self.on_object and (point := _point_on_an_object(mask)) is not None:
            start = np.clip(point - np.random.uniform(0.1, 0.9, 2) * window, 0, room).astype(int)

        def cut(pixels: np.ndarray) -> np.ndarray:
            return pad_to(pixels[start[0] : start[0] + window[0], start[1] : start[1] + window[1]], window)

        return ResizeInput(self.size)(_move(results, cut, cut))


def _point_on_an_object(mask: np.ndarray) -> np.ndarray | None:
    outlines, _ = cv2.findContours((mask == 1).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    if not outlines:
        return None
    outline = outlines[np.random.randint(len(outlines))]
    return outline[np.random.randint(len(outline)), 0, ::-1]


@TRANSFORMS.register_module()
class RandomTrim(BaseTransform):
    """Crops by up to `pixels` of the mask, or by up to a `share` of each side."""

    def __init__(self, pixels: int = 30, share: float | None = None) -> None:
        self.pixels, self.share = pixels, share

    def transform(self, results: Sample) -> Sample:
        image_size, mask_size = np.array(results['img'].shape[:2]), np.array(results['gt_seg_map'].shape)
        most = np.minimum(self.pixels / mask_size, 0.25) if self.share is None else self.share
        removed = (np.random.rand(2) * most * image_size).astype(int)
        start = np.random.randint(removed + 1)
        crop = partial(_crop, edges=np.array([start, start + image_size - removed]) / image_size)
        return _move(results, crop, crop)


@TRANSFORMS.register_module()
class RandomEmptyCrop(BaseTransform):
    """With probability `prob`, crops to a part that holds no object, so that a model learns to find none.

    Args:
        sides: the range of each of the crop's sides, as a share of the photo's.
    """

    def __init__(self, prob: float = 0.1, sides: Sequence[float] = (0.3, 0.7)) -> None:
        self.prob, self.sides = prob, sides

    def transform(self, results: Sample) -> Sample:
        for _ in range(_TRIES if np.random.rand() < self.prob else 0):
            sides = np.random.uniform(self.sides[0], self.sides[1], 2)
            start = np.random.rand(2) * (1 - sides)
            crop = partial(_crop, edges=np.array([start, start + sides]))
            if not crop(results['gt_seg_map']).any():
                return _move(results, crop, crop)
        return results


@TRANSFORMS.register_module()
class RandomWarp(BaseTransform):
    """One affine warp: a zoom of up to `zoom` either way, a shift as a share of the side, and a turn.

    What comes into view is the picture's mirror image, in the mask too.
    """

    def __init__(self, zoom: float = 1.45, shift: float = 0.1, degrees: float = 20) -> None:
        self.zoom, self.shift, self.degrees = zoom, shift, degrees

    def transform(self, results: Sample) -> Sample:
        height, width = results['img'].shape[:2]
        turn, zoom, *shift = np.random.uniform(-1, 1, 4)
        matrix = cv2.getRotationMatrix2D(
            ((width - 1) / 2, (height - 1) / 2), turn * self.degrees, self.zoom**zoom
        )
        matrix[:, 2] = matrix[:, 2] + np.multiply(shift, (width, height)) * self.shift
        warp = partial(cv2.warpAffine, M=matrix, dsize=(width, height), borderMode=cv2.BORDER_REFLECT)
        return _move(results, warp, partial(warp, flags=cv2.INTER_NEAREST))
