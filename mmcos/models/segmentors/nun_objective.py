"""NUN's total loss (Eq. 25)."""

from collections.abc import Iterable, Mapping

import torch
from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from mmseg.registry import MODELS
from torch import Tensor, nn

from mmcos.models.supervision import supervise
from mmcos.nn.interface import FastPart
from mmcos.nn.losses import ranking_loss
from mmcos.nn.nun.blocks import pack
from mmcos.nn.nun.unfolding import Unfolded


class Objective(nn.Module, FastPart):
    consistency_weights: Tensor  # for each stage, from the first

    def __init__(
        self,
        stages: int,
        mask: Mapping[str, object],
        restoration: Mapping[str, object],
        consistency: Mapping[str, object] | None,
        background: Mapping[str, object] | None,
    ) -> None:
        super().__init__()
        self.mask = MODELS.build({'type': 'StructureLoss', **mask})
        self.restoration = MODELS.build({'type': 'RestorationLoss', **restoration})
        self.consistency = (
            None if consistency is None else MODELS.build({'type': 'ConsistencyLoss', **consistency})
        )
        defaults = dict(type='RestorationLoss', distance='l1', loss_name='loss_background')
        self.background = None if background is None else MODELS.build({**defaults, **background})
        self.later_stages = tuple(range(2, stages + 1)) if consistency is not None else ()
        self.chosen_stages = self.later_stages
        self.register_buffer(
            'consistency_weights', torch.full((stages,), 1 / max(stages - 1, 1)), persistent=False
        )

    def begin_step(self, progress: float) -> None:
        if self.later_stages and self.consistency is not None and self.consistency.stages == 'sampled':
            stage = self.later_stages[int(torch.randint(len(self.later_stages), ()))]
            self.chosen_stages = (stage,)
            self.consistency_weights.zero_()[stage - 1].fill_(1)

    def consistency_stages(self) -> tuple[int, ...]:
        """A replayed step runs every stage, and gives those that were not sampled a weight of zero."""
        return self.later_stages if self.replayed else self.chosen_stages

    def forward(
        self, result: Unfolded, head: BaseDecodeHead, labels: Tensor, clean: Tensor
    ) -> dict[str, Tensor]:
        """labels: (B,H,W). clean: (B,3,H,W), RGB in [0,1]."""
        stages = list(map(supervise(head, labels, [self.mask]), result.outputs))
        losses = {name: _by_stage(stage[name] for stage in stages) for name in stages[0]}
        if self.background is not None and result.backgrounds:
            truth = pack(clean * (labels == 0)[:, None])
            known = pack((labels != head.ignore_index)[:, None].expand_as(clean).float())
            terms = [self.background(background * known, truth) for background in result.backgrounds]
            losses[self.background.loss_name] = torch.stack(terms).mean()
        clean = pack(clean)
        if result.iterates:
            errors = (self.restoration(iterates[-1], clean) for iterates in result.iterates)
            losses[self.restoration.loss_name] = _by_stage(errors)
        if self.consistency is not None and result.second_logits:
            terms = [
                self.consistency_weights[k - 1] * self.consistency(second, result.logits[k - 1])
                for k, second in result.second_logits.items()
            ]
            losses[self.consistency.loss_name] = torch.stack(terms).sum()
        if result.scores and result.scores[0].requires_grad:
            terms = [ranking_loss(s, true_errors(x, clean)) for s, x in zip(result.scores, result.iterates)]
            losses['loss_quality'] = torch.stack(terms).mean()
        return losses


def _by_stage(terms: Iterable[Tensor]) -> Tensor:
    """The sum in which stage k of K weighs 2^(k-K)."""
    total, *later = terms
    for term in later:
        total = total / 2 + term
    return total


def true_errors(iterates: list[Tensor], clean: Tensor) -> Tensor:
    """The mean squared error (B,N) of N packed iterates against the packed clean image."""
    return torch.stack([(iterate.detach() - clean).square().mean((1, 2, 3)) for iterate in iterates], 1)
