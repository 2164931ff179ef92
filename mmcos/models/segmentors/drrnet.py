"""DRRNet (arXiv 2505.09168) as a segmentor."""

from typing import Any

import torch
from mmengine.config import ConfigDict
from mmengine.structures import PixelData
from mmseg.models import EncoderDecoder
from mmseg.registry import MODELS
from mmseg.structures import SegDataSample
from torch import Tensor

from mmcos.nn.layers import resize


@MODELS.register_module()
class DRRNet(EncoderDecoder):
    """A backbone and a `DRRNetHead`.

    With `test_cfg.stages`, each prediction also holds `stage_masks`: the five outputs, coarse to
    fine, as probabilities at the network's input size (Fig. 9).
    """

    def __init__(self, *args: Any, test_cfg: dict[str, Any] | None = None, **kwargs: Any) -> None:
        super().__init__(*args, test_cfg=ConfigDict({'mode': 'whole', **(test_cfg or {})}), **kwargs)

    def predict(self, inputs: Tensor, data_samples: list[SegDataSample] | None = None) -> list[SegDataSample]:
        if not self.test_cfg.get('stages') or self.test_cfg.mode != 'whole':
            return super().predict(inputs, data_samples)
        outputs = self.decode_head.outputs(self.extract_feat(inputs))
        logits = torch.cat(
            [resize(output.float(), inputs.shape[-2:], self.align_corners) for output in outputs], 1
        )
        samples = self.postprocess_result(logits[:, -1:], data_samples)
        for sample, stages in zip(samples, logits.sigmoid()):
            sample.stage_masks = PixelData(data=stages)
        return samples
