"""The losses of both papers. Each is computed in fp32, whatever the network ran in."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

_WINDOW = 31


def _box_mean(maps: Tensor) -> Tensor:
    """The zero-padded 31 x 31 mean, as two banded matrix products: many times faster than pooling."""

    def band(length: int) -> Tensor:
        positions = torch.arange(length, device=maps.device)
        return ((positions[:, None] - positions).abs() <= _WINDOW // 2) / _WINDOW

    with torch.autocast(maps.device.type, enabled=False):
        return band(maps.shape[-2]) @ maps @ band(maps.shape[-1])


def boundary_weights(target: Tensor, valid: Tensor | None = None) -> Tensor:
    """Each pixel's weight in the structure loss: more near the boundary (DRRNet's Eq. 10).

    Args:
        target: (B,1,H,W), probabilities.
        valid: (B,1,H,W), a weight for each pixel; 0 leaves it out.
    """
    target = target.float()
    if valid is None:
        return 1 + 5 * (_box_mean(target) - target).abs()
    valid = valid.float()
    # Pixels that are left out take no part in the neighbourhood's mean, so they make no boundary.
    labelled_share = (1 - _box_mean(1 - valid.sign())).clamp_min(1e-4)
    return valid * (1 + 5 * (_box_mean(target * valid.sign()) / labelled_share - target).abs())


def structure_loss(logits: Tensor, target: Tensor, weight: Tensor | None = None) -> Tensor:
    """Weighted BCE plus weighted IoU (DRRNet's Eq. 9). All are (B,1,H,W); `weight` is from `boundary_weights`."""
    logits, target = logits.float(), target.float()
    weight = boundary_weights(target) if weight is None else weight
    pixels = (1, 2, 3)
    entropy = F.binary_cross_entropy_with_logits(logits, target, reduction='none')
    entropy = (weight * entropy).sum(pixels) / weight.sum(pixels).clamp_min(1e-6)
    probability = logits.sigmoid()
    overlap = (weight * probability * target).sum(pixels)
    union = (weight * (probability + target)).sum(pixels) - overlap
    return (entropy + 1 - (overlap + 1) / (union + 1)).mean()


def consistency_loss(logits: Tensor, target_logits: Tensor) -> Tensor:
    """The structure loss for a soft target, (B,1,H,W), in a form that is zero and least where the two agree."""
    logits, target_logits = logits.float(), target_logits.detach().float()
    target, probability, pixels = target_logits.sigmoid(), logits.sigmoid(), (1, 2, 3)
    weight = boundary_weights(target)
    cross, own = (
        F.binary_cross_entropy_with_logits(x, target, reduction='none') for x in (logits, target_logits)
    )
    divergence = (weight * (cross - own)).sum(pixels) / weight.sum(pixels)
    # Tanimoto's IoU. The usual one is not 1 for two equal soft masks, so it would pull them apart.
    overlap = (weight * probability * target).sum(pixels)
    union = overlap + (weight * (probability - target).square()).sum(pixels)
    return (divergence + 1 - (overlap + 1) / (union + 1)).mean()


def uncertainty_loss(logits: Tensor, valid: Tensor) -> Tensor:
    """Pushes probabilities away from one half. logits and valid: (B,1,H,W)."""
    doubt = 1 - (2 * logits.float().sigmoid() - 1).square()
    return (doubt * valid).sum() / valid.sum().clamp_min(1)


def feature_loss(student: Sequence[Tensor], teacher: Sequence[Tensor]) -> Tensor:
    """The mean cosine distance between two lists of feature maps (B,C,h,w). Only the student moves."""
    similarities = [
        F.cosine_similarity(s.float(), t.detach().float()).mean() for s, t in zip(student, teacher)
    ]
    return 1 - torch.stack(similarities).mean()


def ranking_loss(scores: Tensor, errors: Tensor) -> Tensor:
    """Teaches scores (B,N) to order each row's candidates as their errors (B,N) do, lowest first."""
    margins = (scores[:, :, None] - scores[:, None]).float()
    better = (1 + (errors[:, None] - errors[:, :, None]).sign()) / 2
    others = 1 - torch.eye(scores.shape[1], device=scores.device)
    entropy = F.binary_cross_entropy_with_logits(margins, better, reduction='none')
    return (entropy * others).sum((1, 2)).mean() / others.sum().clamp_min(1)
