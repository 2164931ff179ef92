"""Normalisation for a network that several stages share."""

import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from mmcos.nn.interface import FastPart
from mmcos.nn.layers import norm_groups

PER_SAMPLE_MARK = -1


class SharedNorm(nn.BatchNorm2d, FastPart):
    """A BatchNorm that never uses the batch, whose statistics would differ from stage to stage.

    Statistics that were loaded stay frozen. A layer that starts training without any becomes a
    GroupNorm, and records that in `num_batches_tracked`, so that its keys stay those of BatchNorm.
    """

    per_sample = False
    decided = False
    running_mean: Tensor
    running_var: Tensor
    num_batches_tracked: Tensor

    def begin_step(self, progress: float) -> None:
        """The first step decides, since all weights are loaded by then."""
        if not self.decided and not self.running_mean.any() and (self.running_var == 1).all():
            self.num_batches_tracked.fill_(PER_SAMPLE_MARK)
            self.per_sample = True
        self.decided = True

    def forward(self, maps: Tensor) -> Tensor:
        if self.per_sample:
            return F.group_norm(maps, norm_groups(self.num_features), self.weight, self.bias, self.eps)
        return F.batch_norm(maps, self.running_mean, self.running_var, self.weight, self.bias, eps=self.eps)

    def _load_from_state_dict(self, *args: object, **kwargs: object) -> None:
        super()._load_from_state_dict(*args, **kwargs)  # type: ignore[arg-type]
        self.per_sample = bool(self.num_batches_tracked == PER_SAMPLE_MARK)


def share_norms(network: nn.Module) -> None:
    """Turn the network's BatchNorm layers into `SharedNorm`, keeping their weights."""
    for module in network.modules():
        if type(module) is nn.BatchNorm2d or isinstance(module, nn.SyncBatchNorm):  # mmcv's is a subclass
            module.__class__ = SharedNorm


def freeze_other_norms(network: nn.Module) -> None:
    """Subclasses of BatchNorm, such as timm's with an activation, can only be held in eval mode."""
    for module in network.modules():
        if isinstance(module, _BatchNorm) and not isinstance(module, SharedNorm):
            module.eval()
