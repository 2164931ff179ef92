"""Between mmseg's normalised batches and the RGB images in [0,1] that `segment` and `losses` take."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from mmengine.structures import PixelData
from mmseg.models import SegDataPreProcessor
from mmseg.registry import MODELS
from torch import Tensor, nn

from mmcos.models.backbones.published import Renormalise


def _statistics(preprocessor: nn.Module) -> tuple[Tensor | float, Tensor | float, bool]:
    mean, std = getattr(preprocessor, 'mean', 0.0), getattr(preprocessor, 'std', 1.0)
    return mean, std, getattr(preprocessor, 'channel_conversion', False)


def normalise(preprocessor: nn.Module, images: Tensor) -> Tensor:
    mean, std, takes_rgb = _statistics(preprocessor)
    return ((images if takes_rgb else images.flip(1)) * 255 - mean) / std


def to_images(preprocessor: nn.Module, inputs: Tensor) -> Tensor:
    mean, std, takes_rgb = _statistics(preprocessor)
    images = (inputs.float() * std + mean) / 255
    return images if takes_rgb else images.flip(1)


def pad_for_test(preprocessor: nn.Module, images: Tensor) -> Tensor:
    """As the preprocessor's `test_cfg` asks, at the bottom and the right."""
    padding = getattr(preprocessor, 'test_cfg', None)
    if not padding:
        return images
    divisor, size = padding.get('size_divisor') or 1, padding.get('size') or (0, 0)
    rows, columns = (max(want - have, -have % divisor) for want, have in zip(size, images.shape[-2:]))
    value = getattr(preprocessor, 'pad_val', 0)
    return to_images(preprocessor, F.pad(normalise(preprocessor, images), (0, columns, 0, rows), value=value))


def announce_normalisation(preprocessor: nn.Module, backbone: nn.Module) -> None:
    mean, std = (
        (torch.as_tensor(x).flatten().expand(3) / 255).tolist() for x in _statistics(preprocessor)[:2]
    )
    for module in backbone.children():
        if isinstance(module, Renormalise):
            module.expect(mean, std)


def only_normalises(preprocessor: nn.Module) -> bool:
    """Whether a training batch can go past the preprocessor, because it neither pads nor augments."""
    return type(preprocessor) is SegDataPreProcessor and (
        preprocessor.size,
        preprocessor.size_divisor,
        preprocessor.batch_augments,
    ) == (None, 1, None)


@MODELS.register_module()
class MultiScalePreProcessor(SegDataPreProcessor):
    """Resizes each training batch by one of `scales`, to a multiple of 32 pixels."""

    def __init__(self, scales: Sequence[float] = (0.75, 1.0, 1.25), **kwargs: object) -> None:
        super().__init__(**kwargs)
        self.scales = scales

    def forward(self, data: dict, training: bool = False) -> dict:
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
