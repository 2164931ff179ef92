"""The transforms that begin and end a pipeline. Images are BGR inside one, as in mmseg."""

from collections.abc import Callable, Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
from mmcv.transforms import BaseTransform
from mmengine.structures import PixelData
from mmseg.datasets import PackSegInputs
from mmseg.registry import TRANSFORMS

from mmcos.folders.pairing import Pair, read_truth
from mmcos.imaging.reading import read_image, read_map

Sample = dict  # as in mmcv, each transform adds keys of its own
_LEVELS = (25, 230)  # beyond these, a map's faint background would become an object, or its object a hole


@TRANSFORMS.register_module()
class LoadImage(BaseTransform):
    """Reads `img_path`, `clean_path` and `bits`. Writes `img`, `img_shape` and `ori_shape`.

    A real clean counterpart becomes channels 3 to 5 of `img`, so stock geometry moves both alike.

    Args:
        at_least: (height, width). For training: decode a large JPEG at a fraction of its size.
    """

    def __init__(self, at_least: tuple[int, int] | None = None) -> None:
        self.at_least = at_least

    def transform(self, results: Sample) -> Sample:
        bits = results.get('bits')
        if results.get('clean_path'):
            image = np.dstack(
                [read_image(results[key], None, bits)[..., ::-1] for key in ('img_path', 'clean_path')]
            )
        else:
            image = cv2.cvtColor(read_image(results['img_path'], self.at_least, bits), cv2.COLOR_RGB2BGR)
        results.update(img=image, img_shape=image.shape[:2], ori_shape=image.shape[:2])
        return results


@TRANSFORMS.register_module()
class LoadMask(BaseTransform):
    """Reads `mask_paths`, or else `seg_map_path`. Writes `gt_seg_map`: 0, 1, and 255 where unlabelled.

    A `teacher_map` stands in for the truth half the time, or always where there is none. It is cut at a random
    level, so over many draws any loss sees its probabilities.
    """

    def transform(self, results: Sample) -> Sample:
        if 'teacher_map' in results and ('mask_paths' not in results or np.random.rand() < 0.5):
            drawn = read_map(results['teacher_map']) > np.random.randint(*_LEVELS)
            results.update(gt_seg_map=drawn.view(np.uint8), seg_fields=['gt_seg_map'])
        elif 'seg_map_path' in results:
            masks = tuple(map(Path, results.get('mask_paths', [results['seg_map_path']])))
            truth = read_truth(Pair('', Path(results['img_path']), masks), results.get('scribble', False))
            results['gt_seg_map'] = truth.astype(np.uint8)
            results['seg_fields'] = ['gt_seg_map']
        return results


@TRANSFORMS.register_module()
class PackInputs(PackSegInputs):
    """`PackSegInputs`, plus the sample's names and the restoration target `gt_clean` (uint8 RGB)."""

    def __init__(self, extra_meta_keys: Sequence[str] = ()) -> None:
        super().__init__()
        self.meta_keys: Sequence[str] = (*self.meta_keys, 'dataset_name', 'name', 'tile', *extra_meta_keys)

    def transform(self, results: Sample) -> Sample:
        separate_clean(results)
        packed = super().transform(results)
        if 'clean' in results:
            rgb = np.stack(cv2.split(results['clean'])[::-1])
            packed['data_samples'].gt_clean = PixelData(data=torch.from_numpy(rgb))
        return packed


def on_each_image(change: Callable[[np.ndarray], np.ndarray], image: np.ndarray) -> np.ndarray:
    """Change an image and, if one is stacked on it, its clean counterpart."""
    return (
        np.dstack([change(half) for half in np.dsplit(image, 2)])
        if image.shape[2:] == (6,)
        else change(image)
    )


def separate_clean(results: Sample) -> bool:
    """Move a real clean counterpart from `img` to `clean`. Returns whether there was one."""
    if results['img'].shape[2:] != (6,):
        return False
    results['img'], results['clean'] = (np.ascontiguousarray(half) for half in np.dsplit(results['img'], 2))
    return True
