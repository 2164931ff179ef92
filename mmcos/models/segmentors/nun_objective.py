"""NUN's total loss (Eq. 25)."""

from collections.abc import Iterable, Mapping

import torch
from mmseg.registry import MODELS
from torch import Tensor, nn

from mmcos.models.losses import against
from mmcos.nn.losses import ranking_loss
from mmcos.nn.nun.blocks import pack
from mmcos.nn.nun.unfolding import Unfolded


class Objective(nn.Module):
    training_only = True
    consistency_weights: Tensor  # for each stage, from the first

    def __init__(
        self,
        stages: int,
        mask: Mapping[str, object],
        restoration: Mapping[str, object],
        consistency: Mapping[str, object] | None,
    ) -> None:
        super().__init__()
        self.mask = MODELS.build({'type': 'StructureLoss', **mask})
        self.restoration = MODELS.build({'type': 'RestorationLoss', **restoration})
        self.consistency = (
            None if consistency is None else MODELS.build({'type': 'ConsistencyLoss', **consistency})
        )
        self.later_stages = tuple(range(2, stages + 1)) if consistency is not None else ()
        self.chosen_stages = self.later_stages
        self.replayed = False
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
        self, result: Unfolded, labels: Tensor, clean: Tensor, ignore_index: int
    ) -> dict[str, Tensor]:
        """labels: (B,H,W). clean: (B,3,H,W), RGB in [0,1]."""
        losses = {
            self.mask.loss_name: _by_stage(map(against(self.mask, labels, ignore_index), result.logits))
        }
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
