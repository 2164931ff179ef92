"""DeRUN: the restoration loop inside one stage (Eq. 19 to 23). It works on packed images."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from mmcos.nn.interface import FastPart
from mmcos.nn.layers import conv3, zeroed
from mmcos.nn.nun.blocks import AREA, ThumbnailReader, concatenate
from mmcos.nn.unet import UNet

_PACKED = 3 * AREA


class Operator(nn.Module):
    """The degradation operator or its transpose (Eq. 20 and 21). The identity until trained."""

    def __init__(self, width: int, prompt_dim: int) -> None:
        super().__init__()
        self.residual = nn.Sequential(
            conv3(_PACKED, width), nn.ReLU(inplace=True), zeroed(nn.Conv2d(width, _PACKED, 1))
        )
        self.modulation = nn.Sequential(nn.Linear(prompt_dim, width), zeroed(nn.Linear(width, 6)))

    def forward(self, blocks: Tensor, prompt: Tensor) -> Tensor:
        """blocks: (B,48,h,w), a packed RGB image. prompt: (B,P)."""
        modulation = self.modulation(prompt).float()[..., None].expand(-1, -1, AREA)
        gain, offset = modulation.flatten(1)[..., None, None].chunk(2, 1)
        return (blocks + self.residual(blocks)) * (1 + gain) + offset


class GradientStep(nn.Module, FastPart):
    """Eq. 22."""

    compiled_whole = True

    def __init__(self, width: int, prompt_dim: int) -> None:
        super().__init__()
        self.step = nn.Parameter(torch.tensor(0.5))
        self.degrade = Operator(width, prompt_dim)
        self.transpose = Operator(width, prompt_dim)

    def forward(self, blocks: Tensor, target: Tensor, prompt: Tensor) -> Tensor:
        return blocks - self.step * self.transpose(self.degrade(blocks, prompt) - target, prompt)


class DeRUN(nn.Module):
    def __init__(self, iterations: int, width: int, prompt_dim: int, guided: bool) -> None:
        super().__init__()
        self.steps = nn.ModuleList(GradientStep(width, prompt_dim) for _ in range(iterations))
        self.refine = UNet(_PACKED, _PACKED, width)  # X1
        self.guide = UNet(7 * AREA, _PACKED, width) if guided else None  # X2

    def forward(
        self,
        image: Tensor,
        mask: Tensor,
        background: Tensor,
        observed: Tensor,
        prompt: Callable[[Tensor], Tensor],
    ) -> list[Tensor]:
        """Every iterate, starting from the last stage's best `image`. `prompt` maps an iterate to (B,P)."""
        guidance = None if self.guide is None else self.guide(concatenate([background, mask, observed]))
        iterates = []
        blocks = image
        for step in self.steps:
            blocks = step(blocks, image, prompt(blocks))
            correction = self.refine(blocks)
            blocks = blocks + (correction if guidance is None else correction + guidance)
            iterates.append(blocks)
        return iterates


class LearnedPrompt(ThumbnailReader):
    """The learned degradation prompt, in place of DA-CLIP in Eq. 19 (the paper's own ablation)."""

    def __init__(self, dim: int = 32) -> None:
        super().__init__()
        self.dim = dim
        self.features = nn.Sequential(
            conv3(3, dim, stride=2), nn.ReLU(inplace=True), conv3(dim, dim, stride=2), nn.ReLU(inplace=True)
        )
        self.summarise = nn.Sequential(nn.Linear(dim + 6, dim), nn.SiLU())

    def forward(self, small: Tensor) -> Tensor:
        """The image at a quarter of its size (B,3,h,w), RGB in about [0,1], to (B,dim)."""
        brightness = small.mean((2, 3), keepdim=True)
        # Darkness and haze show most plainly in each colour's mean and spread; both are scaled to about 1.
        contrast = (small - brightness).abs().mean((2, 3))
        texture = self.features(4 * small - 2).mean((2, 3))
        return self.summarise(torch.cat([texture, 4 * brightness.flatten(1) - 2, 16 * contrast - 2], 1))
