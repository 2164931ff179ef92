"""The losses, with mmseg's calling convention."""

import math
from typing import Any

import torch.nn.functional as F
from mmengine.logging import MessageHub
from mmseg.registry import MODELS
from torch import Tensor, nn

from mmcos.errors import MmcosError
from mmcos.nn.losses import structure_loss, uncertainty_loss


class _WeightedLoss(nn.Module):
    default_name: str

    def __init__(self, loss_weight: float = 1.0, loss_name: str | None = None) -> None:
        super().__init__()
        self.loss_weight = loss_weight
        self.loss_name = loss_name or self.default_name


@MODELS.register_module()
class StructureLoss(_WeightedLoss):
    """Weighted BCE plus weighted IoU."""

    default_name = 'loss_structure'

    def forward(
        self, logits: Tensor, labels: Tensor, weight: Tensor | None = None, ignore_index: int = 255
    ) -> Tensor:
        """logits: (B,1,H,W). labels: (B,H,W), 0, 1 or `ignore_index`. weight: (B,H,W)."""
        valid = (labels != ignore_index) * (1.0 if weight is None else weight)
        return self.loss_weight * structure_loss(logits, (labels == 1)[:, None], valid[:, None])


@MODELS.register_module()
class UncertaintyLoss(_WeightedLoss):
    """The extra term that DRRNet's authors trained with. A cosine ramps it up over the run."""

    default_name = 'loss_uncertainty'

    def forward(self, logits: Tensor, labels: Tensor, ignore_index: int = 255, **_: Any) -> Tensor:
        run = MessageHub.get_current_instance()
        progress = run.get_info('iter', 1) / run.get_info('max_iters', 1)
        ramp = (1 - math.cos(math.pi * progress)) / 2
        return self.loss_weight * ramp * uncertainty_loss(logits, (labels != ignore_index)[:, None])


@MODELS.register_module()
class RestorationLoss(_WeightedLoss):
    default_name = 'loss_restoration'
    distances = {'mse': F.mse_loss, 'l1': F.l1_loss}

    def __init__(self, distance: str = 'mse', **kwargs: Any) -> None:
        super().__init__(**kwargs)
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

    def __init__(self, stages: str = 'all', loss_weight: float = 0.1, **kwargs: Any) -> None:
        """stages: 'all' from the second on, or one of those 'sampled' at each step."""
        super().__init__(loss_weight, **kwargs)
        if stages not in ('all', 'sampled'):
            raise MmcosError(f"model.loss_consistency.stages is {stages!r}; use 'all' or 'sampled'.")
        self.stages = stages

    def forward(self, second_logits: Tensor, logits: Tensor) -> Tensor:
        """Both (B,1,H,W) logits."""
        return self.loss_weight * structure_loss(second_logits, logits.detach().float().sigmoid())
