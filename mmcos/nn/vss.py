"""The visual state space block of VMamba (Liu et al., 2024), on gated features as in NUN's Eq. 16."""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmcos.nn.interface import FastPart
from mmcos.nn.layers import conv3, zeroed
from mmcos.nn.scan import selective_scan

Scan = Callable[[Tensor, Tensor, Tensor, Tensor, Tensor], Tensor]
DIRECTIONS = 4


class FourWayScan(nn.Module, FastPart):
    """Mixes (B,D,h,w) by scanning its rows and its columns, forwards and backwards."""

    def __init__(self, width: int, state_size: int, scan: Scan = selective_scan) -> None:
        super().__init__()
        rank = math.ceil(width / 16)
        self.scan = scan
        self.capturable = scan is selective_scan
        self.parts = (rank, state_size, state_size)
        self.select = nn.Parameter(torch.randn(DIRECTIONS, width, sum(self.parts)) / math.sqrt(3 * width))
        self.step = nn.Parameter(torch.randn(DIRECTIONS, rank, width) / math.sqrt(3 * rank))
        steps = torch.empty(DIRECTIONS, 1, width).uniform_(math.log(1e-3), math.log(0.1)).exp()
        self.step_bias = nn.Parameter(steps.expm1().log())
        self.log_decay = nn.Parameter(torch.arange(1.0, state_size + 1).log().repeat(DIRECTIONS, width, 1))
        self.skip = nn.Parameter(torch.ones(width, 1, 1))

    def forward(self, maps: Tensor) -> Tensor:
        height, width = maps.shape[-2:]
        grid = maps.permute(0, 2, 3, 1)
        forwards = torch.stack([grid.flatten(1, 2), grid.transpose(1, 2).flatten(1, 2)], 1)
        tokens = torch.cat([forwards, forwards.flip(2)], 1)  # (B,4,L,D)
        low_rank, b, c = (tokens @ self.select).split(self.parts, -1)
        delta = F.softplus((low_rank @ self.step).float() + self.step_bias)
        mixed = self.scan(tokens.mT, delta.mT, -self.log_decay.exp(), b.mT, c.mT).mT
        by_rows, by_columns = (mixed[:, :2] + mixed[:, 2:].flip(2)).unbind(1)
        grid = by_rows.unflatten(1, (height, width)) + by_columns.unflatten(1, (width, height)).transpose(
            1, 2
        )
        return grid.permute(0, 3, 1, 2) + self.skip * maps


class GatedBlock(nn.Module):
    """One term of Eq. 16. It is a VSS block with a `FourWayScan` as mixer, and zero until trained."""

    def __init__(self, channels: int, width: int, mixer: nn.Module) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(channels)
        self.enter = nn.Linear(channels, 2 * width, bias=False)  # Mamba's in_proj
        self.local = nn.Conv2d(width, width, 3, padding=1, groups=width)
        self.mixer = mixer
        self.mixed_norm = nn.LayerNorm(width)
        self.leave = zeroed(nn.Linear(width, channels))  # Mamba's out_proj

    def forward(self, features: Tensor, gate: Tensor) -> Tensor:
        """features: (B,C,h,w). gate: (B,1,h,w), about 0 to 1. Returns (B,C,h,w)."""
        tokens = self.enter(self.norm(features.permute(0, 2, 3, 1)))
        # The gate comes after the norm, which would cancel a factor that is the same for all channels.
        tokens, output_gate = (tokens * gate.permute(0, 2, 3, 1).to(tokens.dtype)).chunk(2, -1)
        mixed = self.mixer(F.silu(self.local(tokens.permute(0, 3, 1, 2))))
        return self.leave(self.mixed_norm(mixed.permute(0, 2, 3, 1)) * F.silu(output_gate)).permute(
            0, 3, 1, 2
        )


def convolution_mixer(width: int) -> nn.Module:
    """A local mixer in place of the scan, for the CNN ablation of Table 11."""
    narrow = max(width // 16, 1)
    return nn.Sequential(conv3(width, narrow), nn.SiLU(), conv3(narrow, width))
