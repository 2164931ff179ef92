"""NUN (arXiv 2511.18164) as a segmentor, around any backbone and binary head."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from types import MappingProxyType
from typing import Any

import torch
from mmengine.config import ConfigDict
from mmengine.structures import PixelData
from mmseg.models import EncoderDecoder
from mmseg.registry import MODELS
from mmseg.structures import SegDataSample
from torch import Tensor

from mmcos.models.segmentors.nun_objective import Objective
from mmcos.models.segmentors.wrapping import head_levels
from mmcos.nn.layers import resize
from mmcos.nn.losses import feature_loss
from mmcos.nn.norm import SharedNorm, freeze_other_norms, share_norms
from mmcos.nn.nun.settings import Settings
from mmcos.nn.nun.unfolding import Segmenter, Unfolded, Unfolding

Part = Mapping[str, Any]


def _part(kind: str) -> Part:
    return MappingProxyType({'type': kind})


_PROMPT, _QUALITY = _part('LearnedPrompt'), _part('LearnedQuality')
_STRUCTURE, _RESTORATION, _CONSISTENCY = map(_part, ('StructureLoss', 'RestorationLoss', 'ConsistencyLoss'))


@MODELS.register_module()
class NUN(EncoderDecoder):
    """Takes the arguments of `EncoderDecoder`, the fields of `Settings`, and the parts below.

    A prediction also holds `restored` (RGB in [0,1]) with `test_cfg.restored` or where its sample has
    a clean image to compare with, and `stage_masks` with `test_cfg.stages`. Both have the network's size.
    """

    def __init__(
        self,
        backbone: Part,
        decode_head: Part,
        prompt: Part = _PROMPT,
        quality: Part | None = _QUALITY,
        loss_mask: Part = _STRUCTURE,
        loss_restoration: Part = _RESTORATION,
        loss_consistency: Part | None = _CONSISTENCY,
        clean_teacher: bool = False,
        test_cfg: Part | None = None,
        **kwargs: Any,
    ) -> None:
        settings = Settings(**{f.name: kwargs.pop(f.name) for f in fields(Settings) if f.name in kwargs})
        self.levels, channels = head_levels(decode_head)
        super().__init__(
            backbone, decode_head, test_cfg=ConfigDict({'mode': 'whole', **(test_cfg or {})}), **kwargs
        )
        # A two-channel head is read as one logit, the difference of its two.
        self.out_channels = 1
        if self.decode_head.threshold is None:
            self.decode_head.threshold = 0.5
        for part in (self.backbone, getattr(self, 'neck', None), self.decode_head):
            if part is not None:
                share_norms(part)
        self.norms_settled = False
        self.clean_teacher = clean_teacher
        scorer = None if quality is None else MODELS.build({**_QUALITY, **quality})
        self.unfolding = Unfolding(channels, settings, MODELS.build({**_PROMPT, **prompt}), scorer)
        consistency = (
            {**_CONSISTENCY, **loss_consistency} if loss_consistency and settings.restoration else None
        )
        self.objective = Objective(
            {**_STRUCTURE, **loss_mask}, {**_RESTORATION, **loss_restoration}, consistency
        )

    @property
    def restores(self) -> bool:
        return self.unfolding.settings.restoration

    def train(self, mode: bool = True) -> 'NUN':
        super().train(mode)
        freeze_other_norms(self.backbone)
        return self

    def unfold(self, inputs: Tensor, restore: bool = True, second_best_at: Sequence[int] = ()) -> Unfolded:
        """Run Algorithm 1 on the preprocessor's normalised batch."""
        segmenter = Segmenter(self._encode, self._decode, self.levels)
        return self.unfolding(self._to_pixels(inputs), segmenter, restore, second_best_at)

    def loss(self, inputs: Tensor, data_samples: list[SegDataSample]) -> dict[str, Tensor]:
        if not self.norms_settled:
            for module in self.modules():
                if isinstance(module, SharedNorm):
                    module.settle()
            self.norms_settled = True
        result = self.unfold(
            inputs, second_best_at=self.objective.consistency_stages(self.unfolding.settings.stages)
        )
        labels = torch.cat([sample.gt_sem_seg.data for sample in data_samples])
        clean, ignored = self.clean_images(inputs, data_samples), self.decode_head.ignore_index
        losses = self.objective(result, labels, clean, ignored)
        if self.clean_teacher:
            features = self._encode(clean)
            logits = self._decode(features, clean.shape[-2:])
            losses['loss_teacher'] = self.objective.mask(logits, labels, ignore_index=ignored)
            losses['loss_features'] = feature_loss(result.features, features)
        if self.with_auxiliary_head:
            losses.update(self._auxiliary_head_forward_train(result.features, data_samples))
        return losses

    def clean_images(self, inputs: Tensor, data_samples: list[SegDataSample]) -> Tensor:
        """The restoration target (B,3,H,W). Padding, and a sample that was not degraded, are their own."""
        clean = self._to_pixels(inputs)
        for image, sample in zip(clean, data_samples):
            if 'gt_clean' in sample:
                height, width = sample.gt_clean.shape
                image[:, :height, :width] = sample.gt_clean.data / 255
        return clean

    def predict(self, inputs: Tensor, data_samples: list[SegDataSample] | None = None) -> list[SegDataSample]:
        if self.test_cfg.mode != 'whole':
            return super().predict(inputs, data_samples)
        compared = any('gt_clean' in sample for sample in data_samples or ())
        restore = bool(self.restores and self.test_cfg.get('restored', compared))
        result = self.unfold(inputs, restore)
        samples = self.postprocess_result(result.logits[-1], data_samples)
        for index, sample in enumerate(samples):
            height, width = sample.get('img_shape', inputs.shape[-2:])[:2]
            if restore:
                sample.restored = PixelData(data=result.restored[index, :, :height, :width].clamp(0, 1))
            if self.test_cfg.get('stages'):
                stages = torch.cat([logits[index, :, :height, :width] for logits in result.logits])
                sample.stage_masks = PixelData(data=stages.sigmoid())
        return samples

    def encode_decode(self, inputs: Tensor, batch_img_metas: Any = None) -> Tensor:
        return self.unfold(inputs, restore=False).logits[-1]

    def _forward(self, inputs: Tensor, data_samples: Any = None) -> Tensor:
        return self.encode_decode(inputs)

    def _to_pixels(self, inputs: Tensor) -> Tensor:
        """Undo the preprocessor: RGB in [0,1], in fp32."""
        mean, std, is_rgb = self._normalisation()
        pixels = (inputs.float() * std + mean) / 255
        return pixels if is_rgb else pixels.flip(1)

    def _encode(self, pixels: Tensor) -> Sequence[Tensor]:
        mean, std, is_rgb = self._normalisation()
        return self.extract_feat(((pixels if is_rgb else pixels.flip(1)) * 255 - mean) / std)

    def _decode(self, features: Sequence[Tensor], size: Sequence[int]) -> Tensor:
        logits = self.decode_head(features).float()
        if logits.shape[1] == 2:
            logits = logits[:, 1:] - logits[:, :1]
        return resize(logits, size, self.align_corners)

    def _normalisation(self) -> tuple[Any, Any, bool]:
        source = self.data_preprocessor
        return (
            getattr(source, 'mean', 0.0),
            getattr(source, 'std', 1.0),
            getattr(source, 'channel_conversion', False),
        )
