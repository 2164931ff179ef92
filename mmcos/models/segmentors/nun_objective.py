"""NUN's total loss (Eq. 25)."""

from typing import Any

import torch
from mmseg.registry import MODELS
from torch import Tensor, nn

from mmcos.nn.losses import ranking_loss
from mmcos.nn.nun.blocks import pack
from mmcos.nn.nun.unfolding import Unfolded


class Objective(nn.Module):
    def __init__(
        self, mask: dict[str, Any], restoration: dict[str, Any], consistency: dict[str, Any] | None
    ) -> None:
        super().__init__()
        self.mask = MODELS.build(mask)
        self.restoration = MODELS.build(restoration)
        self.consistency = None if consistency is None else MODELS.build(consistency)

    def consistency_stages(self, stages: int) -> tuple[int, ...]:
        if self.consistency is None or stages == 1:
            return ()
        if self.consistency.stages == 'sampled':
            return (int(torch.randint(2, stages + 1, ())),)
        return tuple(range(2, stages + 1))

    def forward(self, result: Unfolded, labels: Tensor, clean: Tensor, ignore_index: int) -> dict[str, Any]:
        """labels: (B,H,W). clean: (B,3,H,W), RGB in [0,1]."""
        weights = [2.0**stage for stage in range(1 - len(result.logits), 1)]
        masks = (self.mask(logits, labels, ignore_index=ignore_index) for logits in result.logits)
        losses: dict[str, Any] = {self.mask.loss_name: sum(w * loss for w, loss in zip(weights, masks))}
        clean = pack(clean)
        if result.iterates:
            errors = (self.restoration(iterates[-1], clean) for iterates in result.iterates)
            losses[self.restoration.loss_name] = sum(w * loss for w, loss in zip(weights, errors))
        if self.consistency is not None and result.second_logits:
            terms = [
                self.consistency(second, result.logits[k - 1]) for k, second in result.second_logits.items()
            ]
            losses[self.consistency.loss_name] = sum(terms) / len(terms)
        if result.scores and result.scores[0].requires_grad:
            terms = [ranking_loss(s, true_errors(x, clean)) for s, x in zip(result.scores, result.iterates)]
            losses['loss_quality'] = sum(terms) / len(terms)
        return losses


def true_errors(iterates: list[Tensor], clean: Tensor) -> Tensor:
    """The mean squared error (B,N) of N packed iterates against the packed clean image."""
    return torch.stack([(iterate.detach() - clean).square().mean((1, 2, 3)) for iterate in iterates], 1)
