"""What our decode heads share: one output channel, and a loss over several outputs."""

from collections.abc import Mapping, Sequence

from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from mmseg.registry import MODELS
from mmseg.structures import SegDataSample
from torch import Tensor, nn

from mmcos.errors import MmcosError
from mmcos.models.decode_heads.supervision import supervise


class BinaryHead(BaseDecodeHead):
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
