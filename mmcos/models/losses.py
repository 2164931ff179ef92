"""The losses, with mmseg's calling convention."""

import math
from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from mmseg.registry import MODELS
from torch import Tensor, nn

from mmcos.errors import MmcosError
from mmcos.nn.interface import FastPart
from mmcos.nn.losses import boundary_weights, consistency_loss, structure_loss, uncertainty_loss


class _WeightedLoss(nn.Module, FastPart):
    default_name: str

    def __init__(self, loss_weight: float = 1.0, loss_name: str | None = None) -> None:
        super().__init__()
        self.loss_weight = loss_weight
        self.loss_name = loss_name or self.default_name


@MODELS.register_module()
class StructureLoss(_WeightedLoss):
    """Weighted BCE plus weighted IoU."""

    default_name = 'loss_structure'
    compiled_whole = True

    def forward(
        self,
        logits: Tensor,
        labels: Tensor,
        weight: Tensor | None = None,
        ignore_index: int = 255,
        boundary: Tensor | None = None,
    ) -> Tensor:
        """logits: (B,1,H,W). labels: (B,H,W), 0, 1 or `ignore_index`. weight: (B,H,W)."""
        boundary = _boundary(labels, weight, ignore_index) if boundary is None else boundary
        return self.loss_weight * structure_loss(logits, (labels == 1)[:, None], boundary)


def _boundary(labels: Tensor, weight: Tensor | None, ignore_index: int) -> Tensor:
    valid = (labels != ignore_index) * (1.0 if weight is None else weight)
    return boundary_weights((labels == 1)[:, None], valid[:, None])


def against(loss: nn.Module, labels: Tensor, ignore_index: int) -> Callable[[Tensor], Tensor]:
    """A loss as a function of the logits, for several outputs. What the labels decide is computed once."""
    if type(loss) is StructureLoss:
        return partial(loss, labels=labels, boundary=_boundary(labels, None, ignore_index))
    return lambda logits: loss(logits, labels, ignore_index=ignore_index)


@MODELS.register_module()
class UncertaintyLoss(_WeightedLoss):
    """The extra term that DRRNet's authors trained with. A cosine ramps it up over the run."""

    default_name = 'loss_uncertainty'
    ramp: Tensor

    def __init__(self, loss_weight: float = 1.0, loss_name: str | None = None) -> None:
        super().__init__(loss_weight, loss_name)
        self.register_buffer('ramp', torch.ones(()), persistent=False)

    def begin_step(self, progress: float) -> None:
        self.ramp.fill_((1 - math.cos(math.pi * progress)) / 2)

    def forward(self, logits: Tensor, labels: Tensor, ignore_index: int = 255, **_: object) -> Tensor:
        return self.loss_weight * self.ramp * uncertainty_loss(logits, (labels != ignore_index)[:, None])


@MODELS.register_module()
class RestorationLoss(_WeightedLoss):
    default_name = 'loss_restoration'
    distances = {'mse': F.mse_loss, 'l1': F.l1_loss}

    def __init__(self, distance: str = 'mse', loss_weight: float = 1.0, loss_name: str | None = None) -> None:
        super().__init__(loss_weight, loss_name)
        if distance not in self.distances:
            raise MmcosError(f"The restoration distance is {distance!r}; use 'mse' or 'l1'.")
        self.distance = distance

    def forward(self, restored: Tensor, clean: Tensor) -> Tensor:
        """Two images of one shape, in about [0,1]."""
        return self.loss_weight * self.distances[self.distance](restored.float(), clean)


@MODELS.register_module()
class ConsistencyLoss(_WeightedLoss):
    """NUN's cross-stage consistency: the second-best image should give the best one's mask."""

    default_name = 'loss_consistency'

    def __init__(self, stages: str = 'all', loss_weight: float = 0.1, loss_name: str | None = None) -> None:
        """stages: 'all' from the second on, or one of those 'sampled' at each step."""
        super().__init__(loss_weight, loss_name)
        if stages not in ('all', 'sampled'):
            raise MmcosError(f"model.loss_consistency.stages is {stages!r}; use 'all' or 'sampled'.")
        self.stages = stages

    def forward(self, second_logits: Tensor, logits: Tensor) -> Tensor:
        """Both (B,1,H,W) logits."""
        return self.loss_weight * consistency_loss(second_logits, logits)
