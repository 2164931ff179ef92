"""Reading mmseg's predictions."""

import numpy as np
import torch
from torch import Tensor

from mmcos.errors import MmcosError


def foreground_probability(seg_logits: Tensor) -> Tensor:
    """(H,W) from a prediction's `seg_logits`: probabilities with one channel, but logits with two."""
    if len(seg_logits) > 2:
        raise MmcosError(
            f'The model predicts {len(seg_logits)} classes, but mmcos works with binary models only.'
        )
    seg_logits = seg_logits.float()
    return seg_logits[0] if len(seg_logits) == 1 else (seg_logits[1] - seg_logits[0]).sigmoid()


def to_bytes(values: Tensor) -> np.ndarray:
    """Values in [0,1] as uint8, with the channels last if there are any."""
    if not torch.isfinite(values.sum()):
        raise MmcosError('The model gave a non-finite output; its weights may be damaged.')
    levels = (values * 255).round_().to(torch.uint8).cpu()
    return (levels.permute(1, 2, 0).contiguous() if levels.ndim == 3 else levels).numpy()
