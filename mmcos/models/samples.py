"""Between mmseg's data samples and plain tensors."""

from collections.abc import Sequence

import torch
from mmengine.structures import PixelData
from mmseg.structures import SegDataSample
from torch import Tensor

from mmcos.errors import MmcosError


def targets_of(images: Tensor, samples: Sequence[SegDataSample]) -> tuple[Tensor, Tensor]:
    """The labels (B,H,W) and clean images. Padding, and a sample that was not degraded, are their own."""
    clean = images.clone()
    for image, sample in zip(clean, samples):
        if 'gt_clean' in sample:
            height, width = sample.gt_clean.shape
            image[:, :height, :width] = sample.gt_clean.data / 255
    return torch.cat([sample.gt_sem_seg.data for sample in samples]), clean


def samples_of(labels: Tensor) -> list[SegDataSample]:
    return [SegDataSample(gt_sem_seg=PixelData(data=one[None]), metainfo=meta_of(labels)) for one in labels]


def meta_of(maps: Tensor) -> dict[str, Sequence[int]]:
    return dict.fromkeys(('ori_shape', 'img_shape', 'pad_shape'), maps.shape[-2:])


def binary_logits(logits: Tensor) -> Tensor:
    """(B,1,H,W) in fp32. Two channels are read as one logit, the difference of the two."""
    if logits.shape[1] > 2:
        raise MmcosError(
            f'The model predicts {logits.shape[1]} classes, but mmcos works with binary models only.'
        )
    logits = logits.float()
    return logits if logits.shape[1] == 1 else logits[:, 1:] - logits[:, :1]


def foreground_probability(seg_logits: Tensor) -> Tensor:
    """(H,W) from a prediction's `seg_logits`: probabilities with one channel, but logits with two."""
    return seg_logits[0].float() if len(seg_logits) == 1 else binary_logits(seg_logits[None])[0, 0].sigmoid()
