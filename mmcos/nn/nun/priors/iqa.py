"""The image quality score of Eq. 24, from pyiqa's TOPIQ, MUSIQ and Q-Align."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from mmcos.errors import MmcosError, require
from mmcos.nn.nun.priors.frozen import Frozen

METRICS = ('topiq_nr', 'musiq', 'qalign')
# What makes pyiqa skip its downloads. Q-Align has no such switch.
_UNTRAINED = {'topiq_nr': dict(pretrained=False, backbone_pretrain=False), 'musiq': dict(pretrained=False)}


class PyIQAQuality(nn.Module):
    """Score restored images with no-reference quality models. pyiqa is for non-commercial use only.

    Args:
        metrics: any of 'topiq_nr', 'musiq' and 'qalign'.
        pretrained: False gives random weights and downloads nothing, which is for tests.
    """

    def __init__(self, metrics: Sequence[str] = METRICS, pretrained: bool = True) -> None:
        super().__init__()
        # On a command line, `metrics=musiq` arrives as a string.
        names = [metrics] if isinstance(metrics, str) else list(metrics)
        if not names or not set(names) <= set(METRICS):
            raise MmcosError(f'model.quality.metrics must be one or more of {list(METRICS)}; got {names}.')
        if not pretrained and not set(names) <= set(_UNTRAINED):
            raise MmcosError(f'Q-Align has no untrained form. With pretrained=False, use {list(_UNTRAINED)}.')
        self.scorers = {name: _build(name, pretrained) for name in names}

    @torch.no_grad()
    def forward(self, candidates: Tensor) -> Tensor:
        """Return (B, N) scores, higher being better: one metric's own, or the mean rank under several.

        Args:
            candidates: (B, N, 3, H, W), N versions of each RGB image. They are clamped to [0, 1].
        """
        images = candidates.flatten(0, 1).clamp(0, 1)
        scores = []
        for name, scorer in self.scorers.items():
            # Q-Align takes one image at a time. The others take B, so that memory does not grow with N.
            chunks = images.split(1 if name == 'qalign' else len(candidates))
            scores.append(torch.cat([scorer(chunk).flatten() for chunk in chunks]).view(candidates.shape[:2]))
        return scores[0] if len(scores) == 1 else mean_rank(torch.stack(scores))


def mean_rank(scores: Tensor) -> Tensor:
    """Combine (metrics, B, N) scores on any scales into (B, N) ranks from 0 to N - 1. Ties share a rank."""
    wins_less_losses = (scores[..., :, None] - scores[..., None, :]).sign().sum(-1)
    return (wins_less_losses.mean(0) + scores.shape[-1] - 1) / 2


def _build(name: str, pretrained: bool) -> Frozen:
    pyiqa = require('pyiqa', 'iqa')
    # Left to find TOPIQ itself, pyiqa imports every network that it has, and one of them calls the hub.
    require(f'pyiqa.archs.{name.removesuffix("_nr")}_arch', 'iqa')
    if name == 'qalign':
        _repair_qalign()
    try:
        # Only a metric that was built on the CPU notices when it is moved to another device.
        return Frozen(pyiqa.create_metric(name, device='cpu', **({} if pretrained else _UNTRAINED[name])))
    except OSError as error:
        reason = str(error).partition('\n')[0]
        raise MmcosError(
            f'pyiqa cannot fetch the weights of {name} ({reason}). Run once with a network, '
            'or leave it out of model.quality.metrics.'
        ) from error


def _repair_qalign() -> None:
    """Give pyiqa's Q-Align the method that it expects to inherit, which transformers has since removed."""
    abstractor = require('pyiqa.archs.q_align.visual_encoder', 'iqa').MplugOwlVisualAbstractorModel
    if not hasattr(abstractor, 'invert_attention_mask'):
        abstractor.invert_attention_mask = _additive_mask


def _additive_mask(model: nn.Module, keep: Tensor) -> Tensor:
    """Turn (B, L) ones and zeros into (B, 1, 1, L) terms for attention logits: zero, or the lowest float."""
    dtype = next(model.parameters()).dtype
    return (1 - keep[:, None, None].to(dtype)) * torch.finfo(dtype).min
