"""Our decode heads: one output channel, and a loss over several outputs."""

from collections.abc import Mapping, Sequence

from mmseg.registry import MODELS
from mmseg.structures import SegDataSample
from torch import Tensor, nn

from mmcos.errors import MmcosError
from mmcos.models.supervision import DeepHead, supervise
from mmcos.nn.drrnet import DRRNetDecoder
from mmcos.nn.pyramid import PyramidDecoder

_ABLATIONS = ('ocm', 'mdm', 'mmf', 'grd', 'drrm', 'ocm_fusion', 'mdm_fusion', 'mmf_fusion')


class BinaryHead(DeepHead):
    """A head whose `decoder` maps feature maps, fine to coarse, to logit maps, coarse to fine.

    Args:
        output_weights: the loss weight of each output; equal by default.
        loss_final: a further loss on the finest output alone.
    """

    decoder: nn.Module

    def __init__(
        self,
        in_channels: Sequence[int],
        channels: int,
        output_weights: Sequence[float] | None = None,
        loss_final: Mapping[str, object] | None = None,
        **kwargs: object,
    ) -> None:
        defaults = dict(
            in_index=list(range(len(in_channels))),
            input_transform='multiple_select',
            num_classes=2,
            out_channels=1,
            threshold=0.5,
            dropout_ratio=0,
            loss_decode=dict(type='StructureLoss'),
            init_cfg=None,
        )
        super().__init__(in_channels, channels, **{**defaults, **kwargs})
        if self.out_channels != 1:
            raise MmcosError(f'{type(self).__name__} is binary: set num_classes=2 and out_channels=1.')
        del self.conv_seg  # the decoder classifies
        self.output_weights = output_weights
        self.loss_final = None if loss_final is None else MODELS.build(loss_final)

    def outputs(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        """Every logit map (B,1,h,w), coarse to fine."""
        self.check_features(inputs)
        return self.decoder(self._transform_inputs(inputs))

    def check_features(self, inputs: Sequence[Tensor]) -> None:
        name = type(self).__name__
        if len(inputs) <= max(self.in_index):
            raise MmcosError(
                f'{name} reads feature maps {list(self.in_index)}, but the backbone gives {len(inputs)}. '
                'Set model.backbone.out_indices=(0,1,2,3).'
            )
        channels = [inputs[index].shape[1] for index in self.in_index]
        if channels != list(self.in_channels):
            raise MmcosError(
                f'{name} expects {list(self.in_channels)} channels, but the backbone gives {channels}. '
                f'Set model.decode_head.in_channels={channels}, or leave it out.'
            )

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        return self.outputs(inputs)[-1]

    def loss(
        self, inputs: Sequence[Tensor], samples: list[SegDataSample], train_cfg: object = None
    ) -> dict[str, Tensor]:
        return supervise(self, self._stack_batch_gt(samples)[:, 0])(self.outputs(inputs))


@MODELS.register_module()
class NUNHead(BinaryHead):
    """NUN's light top-down head. In a `Segmentor` it makes the plain baseline.

    Args:
        subpixel: predict every pixel, and not every fourth, for objects only a few pixels wide.
    """

    def __init__(
        self, in_channels: Sequence[int], channels: int = 64, subpixel: bool = False, **kwargs: object
    ) -> None:
        super().__init__(in_channels, channels, **kwargs)  # type: ignore[arg-type]
        self.decoder = PyramidDecoder(in_channels, channels, subpixel)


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
