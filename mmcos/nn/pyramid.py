"""A light top-down decoder: NUN's own mask predictor."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmcos.nn.interface import FastPart
from mmcos.nn.layers import conv3, norm_groups, resize, zeroed

_SUBPIXELS = 4  # each way; the finest features lie that far apart


def _block(in_channels: int, channels: int, kernel: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(in_channels, channels, kernel, padding=kernel // 2, bias=False),
        nn.GroupNorm(norm_groups(channels), channels),
        nn.ReLU(inplace=True),
    )


class SubpixelStep(nn.Module):
    """Enlarges logits with a correction for each pixel. Interpolation alone cannot place a thin line."""

    def __init__(self, in_channels: int, width: int = 32) -> None:
        super().__init__()
        self.correct = nn.Sequential(
            conv3(in_channels + 1, width), nn.GELU(), zeroed(conv3(width, _SUBPIXELS**2))
        )

    def forward(self, logits: Tensor, features: Tensor) -> Tensor:
        cues = torch.cat([features, 4 * logits.sigmoid().to(features.dtype)], 1)
        correction = F.pixel_shuffle(self.correct(cues), _SUBPIXELS).float()
        return resize(logits.float(), correction.shape[-2:]) + correction


class PyramidDecoder(nn.Module, FastPart):
    compiled_whole = True

    def __init__(self, in_channels: Sequence[int], channels: int, subpixel: bool = False) -> None:
        super().__init__()
        self.lateral = nn.ModuleList(_block(count, channels, 1) for count in in_channels)
        self.merge = nn.ModuleList(_block(channels, channels, 3) for _ in in_channels[1:])
        self.classify = nn.Conv2d(channels, 1, 3, padding=1)
        self.subpixel = SubpixelStep(in_channels[0]) if subpixel else None

    def forward(self, features: Sequence[Tensor]) -> list[Tensor]:
        """Feature maps, fine to coarse, to a list of one logit map (B,1,h,w) at the finest size, or 4 times it."""
        levels = [lateral(level) for lateral, level in zip(self.lateral, features)]
        maps = levels.pop()
        for merge in self.merge:
            finer = levels.pop()
            maps = merge(finer + resize(maps, finer.shape[-2:]))
        logits = self.classify(maps)
        return [logits if self.subpixel is None else self.subpixel(logits, features[0])]
