"""SODUN: one stage's mask and background steps (Eq. 14 to 18).

Images and backgrounds are RGB in about [0,1], and masks are probabilities. The formulas take them
with the colours on axis 1; the modules take them packed.
"""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmcos.nn.interface import FastPart
from mmcos.nn.layers import conv3, resize, zeroed
from mmcos.nn.nun.blocks import AREA, by_colour, concatenate, thumbnail
from mmcos.nn.unet import UNet
from mmcos.nn.vss import GatedBlock


def _over_colours(values: Tensor) -> Tensor:
    """The sum over axis 1. Unlike `sum`, it keeps the memory layout."""
    red, green, blue = values.split(1, 1)
    return red + green + blue


def mask_gradient_step(image: Tensor, mask: Tensor, background: Tensor, step: Tensor) -> Tensor:
    """Eq. 14, averaged over the colours."""
    return mask - step / 3 * _over_colours(image * (image * (mask - 1) + background))


def background_gradient_step(image: Tensor, mask: Tensor, background: Tensor, step: Tensor) -> Tensor:
    """Eq. 17."""
    return background - step * (background + image * (mask - 1))


def foreground_share(image: Tensor, background: Tensor) -> Tensor:
    """Eq. 16's `1 - B / C`, in [0,1], as a least-squares ratio: plain division explodes in the dark."""
    return (_over_colours(image * (image - background)) / (_over_colours(image * image) + 1e-3)).clamp(0, 1)


class MaskStep(nn.Module, FastPart):
    """Eq. 14 to 16, up to the decoder: adds what the last stage found to the encoder's features."""

    compiled_whole = True

    def __init__(self, channels: Sequence[int], width: int, mixer: Callable[[], nn.Module]) -> None:
        super().__init__()
        self.step = nn.Parameter(torch.tensor(0.5))
        self.cues = nn.Sequential(
            nn.Conv2d(6 * AREA, width, 1), nn.ReLU(inplace=True), zeroed(conv3(width, channels[0]))
        )
        coarse = channels[-2:]
        self.by_mask = nn.ModuleList(GatedBlock(count, width, mixer()) for count in coarse)
        self.by_background = nn.ModuleList(GatedBlock(count, width, mixer()) for count in coarse)

    def forward(
        self, features: Sequence[Tensor], image: Tensor, mask: Tensor, background: Tensor
    ) -> list[Tensor]:
        """features: fine to coarse. Returns maps of the same shapes."""
        colours, behind = by_colour(image), by_colour(background)
        stepped = mask_gradient_step(colours, by_colour(mask), behind, self.step)
        gates = concatenate([stepped[:, 0], foreground_share(colours, behind)[:, 0]])
        small_gates = thumbnail(gates)
        refined = list(features)
        first = len(features) - len(self.by_mask)
        for level, (by_mask, by_background) in enumerate(zip(self.by_mask, self.by_background), first):
            maps = features[level]
            gate = _shrink(small_gates, maps.shape[-2:])
            # Both gates select foreground, so the ungated features stay: a missed region can still be found.
            refined[level] = maps + by_mask(maps, gate[:, :1]) + by_background(maps, gate[:, 1:])
        refined[0] = refined[0] + self.cues(
            _shrink(concatenate([gates, mask, image]), features[0].shape[-2:])
        )
        return refined


def _shrink(maps: Tensor, size: Sequence[int]) -> Tensor:
    """Average first, so that a small object is not stepped over."""
    window = [max(have // want, 1) for have, want in zip(maps.shape[-2:], size)]
    return resize(maps if window == [1, 1] else F.avg_pool2d(maps, window), size)


class BackgroundStep(nn.Module, FastPart):
    """Eq. 17 and 18."""

    compiled_whole = True

    def __init__(self, width: int, sees_observed: bool) -> None:
        super().__init__()
        # A whole step would leave no residual, and so nothing for the next mask step to correct.
        self.step = nn.Parameter(torch.tensor(0.5))
        self.sees_observed = sees_observed
        self.refine = UNet((10 if sees_observed else 7) * AREA, 3 * AREA, width)

    def forward(self, image: Tensor, mask: Tensor, background: Tensor, observed: Tensor) -> Tensor:
        background = background_gradient_step(
            by_colour(image), by_colour(mask), by_colour(background), self.step
        ).flatten(1, 2)
        cues = [background, mask, image, *([observed] if self.sees_observed else [])]
        return background + self.refine(concatenate(cues))
