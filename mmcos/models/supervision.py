"""The loss of a decode head, from tensors alone where the head allows it."""

from collections.abc import Callable, Sequence

from mmseg.models import CrossEntropyLoss
from mmseg.models.decode_heads.cascade_decode_head import BaseCascadeDecodeHead
from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from torch import Tensor, nn

from mmcos.errors import MmcosError
from mmcos.models.losses import against
from mmcos.nn.interface import FastPart
from mmcos.nn.layers import resize


class DeepHead(BaseDecodeHead):
    """A head with a loss on each of several outputs."""

    output_weights: Sequence[float] | None = None
    loss_final: nn.Module | None


def gives_one_map(kind: type) -> bool:
    """A head of mmseg's with its own loss or prediction has them because its forward is more than logits."""
    return (
        issubclass(kind, BaseDecodeHead)
        and not issubclass(kind, BaseCascadeDecodeHead)
        and all(
            getattr(kind, method) is getattr(BaseDecodeHead, method)
            for method in ('loss', 'loss_by_feat', 'predict', 'predict_by_feat')
        )
    )


def supervise(
    head: BaseDecodeHead, labels: Tensor, criteria: Sequence[nn.Module] | None = None
) -> Callable[[Sequence[Tensor]], dict[str, Tensor]]:
    """The function from a head's logit maps, coarse to fine, to its losses against labels (B,H,W).

    `criteria` replace the head's `loss_decode`.
    """
    scorers = [
        (str(loss.loss_name), against(loss, labels, head.ignore_index))
        for loss in criteria or criteria_of(head)
    ]
    output_weights, final = (
        (head.output_weights, head.loss_final) if isinstance(head, DeepHead) else (None, None)
    )

    def losses_of(outputs: Sequence[Tensor]) -> dict[str, Tensor]:
        outputs = [resize(logits.float(), labels.shape[-2:], head.align_corners) for logits in outputs]
        weights = output_weights or [1.0] * len(outputs)
        if len(weights) != len(outputs):
            raise MmcosError(
                f'model.decode_head.output_weights needs {len(outputs)} values, not {len(weights)}.'
            )
        losses: dict[str, Tensor] = {}
        for name, score in scorers:
            for weight, logits in zip(weights, outputs):
                losses[name] = weight * score(logits) + losses.get(name, 0)
        if final is not None:
            losses[str(final.loss_name)] = final(outputs[-1], labels, ignore_index=head.ignore_index)
        return losses

    return losses_of


def check_losses(network: nn.Module) -> None:
    """mmseg's default loss is a softmax, which fails deep inside torch on one channel."""
    idle = network.idle_parts(training=True) if isinstance(network, FastPart) else []
    for head in network.modules():
        binary = isinstance(head, BaseDecodeHead) and head.out_channels == 1
        criteria = [loss for loss in criteria_of(head) if loss not in idle] if binary else []
        if any(isinstance(loss, CrossEntropyLoss) and not loss.use_sigmoid for loss in criteria):
            raise MmcosError(
                f'{type(head).__name__} has one output channel, so its loss_decode needs use_sigmoid=True, '
                "or can be dict(type='StructureLoss')."
            )


def criteria_of(head: BaseDecodeHead) -> list[nn.Module]:
    losses = getattr(head, 'loss_decode', [])
    return list(losses) if isinstance(losses, nn.ModuleList | list) else [losses]
