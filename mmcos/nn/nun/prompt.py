"""The learned degradation prompt, in place of DA-CLIP in Eq. 19 (the paper's own ablation)."""

import torch
from torch import Tensor, nn

from mmcos.nn.layers import conv3


class LearnedPrompt(nn.Module):
    reads_thumbnails = True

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
