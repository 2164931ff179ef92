"""Multi-scale training."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmengine.structures import PixelData
from mmseg.models import SegDataPreProcessor
from mmseg.registry import MODELS


@MODELS.register_module()
class MultiScalePreProcessor(SegDataPreProcessor):
    """Resizes each training batch by one of `scales`, to a multiple of 32 pixels."""

    def __init__(self, scales: Sequence[float] = (0.75, 1.0, 1.25), **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.scales = scales

    def forward(self, data: dict[str, Any], training: bool = False) -> dict[str, Any]:
        data = super().forward(data, training)
        scale = self.scales[int(torch.randint(len(self.scales), ()))] if training else 1
        if scale != 1:
            size = [max(round(side * scale / 32), 1) * 32 for side in data['inputs'].shape[-2:]]
            data['inputs'] = F.interpolate(data['inputs'], size, mode='bilinear')
            for sample in data['data_samples']:
                for key, mode in (('gt_sem_seg', 'nearest-exact'), ('gt_clean', 'bilinear')):
                    if key in sample:
                        maps = sample.get(key).data
                        resized = F.interpolate(maps[None].float(), size, mode=mode)[0].round()
                        setattr(sample, key, PixelData(data=resized.to(maps.dtype)))
        return data
