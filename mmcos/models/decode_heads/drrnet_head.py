from collections.abc import Sequence

from mmseg.registry import MODELS
from torch import Tensor

from mmcos.errors import MmcosError
from mmcos.models.decode_heads.binary import BinaryHead
from mmcos.nn.drrnet import DRRNetDecoder

_ABLATIONS = ('ocm', 'mdm', 'mmf', 'grd', 'drrm', 'ocm_fusion', 'mdm_fusion', 'mmf_fusion')


@MODELS.register_module()
class DRRNetHead(BinaryHead):
    """DRRNet's decoder, with its five outputs. It also takes `DRRNetDecoder`'s ablation settings."""

    def __init__(self, in_channels: Sequence[int], channels: int = 128, **kwargs: object) -> None:
        ablations = {name: kwargs.pop(name) for name in _ABLATIONS if name in kwargs}
        super().__init__(in_channels, channels, **kwargs)  # type: ignore[arg-type]
        self.decoder = DRRNetDecoder(in_channels, channels, **ablations)  # type: ignore[arg-type]

    def check_features(self, inputs: Sequence[Tensor]) -> None:
        super().check_features(inputs)
        sizes = [tuple(inputs[index].shape[-2:]) for index in self.in_index]
        sides = [pair for fine, coarse in zip(sizes, sizes[1:]) for pair in zip(fine, coarse)]
        if any(abs(fine - 2 * coarse) > 1 for fine, coarse in sides):
            raise MmcosError(
                f'DRRNetHead needs strides 4, 8, 16 and 32, but the backbone gives maps of {sizes}. For a '
                'dilated ResNet, set model.backbone.strides=(1,2,2,2) and model.backbone.dilations=(1,1,1,1).'
            )
