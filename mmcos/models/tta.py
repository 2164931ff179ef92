"""Test-time augmentation that averages probabilities."""

from collections.abc import Sequence

import torch
from mmengine.model import BaseTTAModel
from mmengine.structures import PixelData
from mmseg.registry import MODELS
from mmseg.structures import SegDataSample

from mmcos.models.samples import foreground_probability


@MODELS.register_module()
class ProbabilityTTAModel(BaseTTAModel):
    """mmseg's `SegTTAModel` applies a second sigmoid to one-channel heads, which makes all foreground."""

    def merge_preds(self, data_samples_list: Sequence[Sequence[SegDataSample]]) -> list[SegDataSample]:
        threshold = self.module.decode_head.threshold or 0.5
        merged = []
        for views in data_samples_list:
            probability = torch.stack([foreground_probability(view.seg_logits.data) for view in views]).mean(
                0
            )[None]
            # The first view is the plain one, so its truth and restored image are the sample's own.
            sample = views[0]
            sample.seg_logits = PixelData(data=probability)
            sample.pred_sem_seg = PixelData(data=(probability > threshold).to(probability))
            sample.set_metainfo(dict(score=float(probability.max())))
            merged.append(sample)
        return merged
