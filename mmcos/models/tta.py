"""Test-time augmentation that averages probabilities."""

from collections.abc import Sequence

import torch
from mmengine.model import BaseTTAModel
from mmseg.registry import MODELS
from mmseg.structures import SegDataSample

from mmcos.models.samples import foreground_probability
from mmcos.models.serving import decide_again


@MODELS.register_module()
class ProbabilityTTAModel(BaseTTAModel):
    """mmseg's `SegTTAModel` applies a second sigmoid to one-channel heads, which makes all foreground."""

    def merge_preds(self, data_samples_list: Sequence[Sequence[SegDataSample]]) -> list[SegDataSample]:
        threshold = self.module.decode_head.threshold or 0.5  # mmseg's own `predict` notes none
        merged = []
        for views in data_samples_list:
            probabilities = [foreground_probability(view.seg_logits.data) for view in views]
            # The first view is the plain one, so its truth and restored image are the sample's own.
            views[0].set_metainfo(dict(threshold=views[0].get('threshold', threshold)))
            decide_again(views[0], torch.stack(probabilities).mean(0))
            merged.append(views[0])
        return merged
