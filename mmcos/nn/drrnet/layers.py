"""Small layers that DRRNet's modules are made of."""

from collections.abc import Sequence
from functools import reduce
from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from mmcos.nn.interface import FastPart
from mmcos.nn.layers import resize as resize_to
from mmcos.nn.norm import SharedNorm


class ConvNorm(nn.Module, FastPart):
    """Convolution, BatchNorm and ReLU: the paper's CBR.

    A layer that serves several places has one convolution, and one BatchNorm for each of its `uses`. A
    running average blended over pyramid levels would fit none of them.

    Args:
        relu: whether to end with the ReLU.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel: int = 3,
        *,
        dilation: int = 1,
        relu: bool = True,
        uses: int = 1,
        stride: int = 1,
        groups: int = 1,
    ) -> None:
        super().__init__()
        padding = dilation * (kernel // 2)
        self.conv = nn.Conv2d(
            in_channels, out_channels, kernel, stride, padding, dilation, groups, bias=False
        )
        self.norms = nn.ModuleList(nn.BatchNorm2d(out_channels) for _ in range(uses))
        self.relu = relu
        self.folded: nn.ModuleList | None = None

    def forward(self, x: Tensor, use: int = 0) -> Tensor:
        """Map (B, in_channels, H, W) features, with the statistics of use number `use`."""
        if self.folded is None:
            x = normalise(self.norms[use], self.convolve(self.conv, x))
        else:
            x = self.convolve(cast(nn.Conv2d, self.folded[use]), x)
        return F.relu(x, inplace=True) if self.relu else x

    def convolve(self, conv: nn.Conv2d, x: Tensor) -> Tensor:
        """Apply `conv`, plain or folded. A subclass may compute the same map in a cheaper way."""
        return conv(x)

    def fold_for_inference(self) -> None:
        """Fold each BatchNorm into its own copy of the convolution. The layer can no longer be trained."""
        per_sample = any(isinstance(norm, SharedNorm) and norm.per_sample for norm in self.norms)
        if self.folded is None and not per_sample:
            norms = cast(Sequence[nn.BatchNorm2d], self.norms)
            self.folded = nn.ModuleList(fuse_conv_bn_eval(self.conv, norm) for norm in norms)


class Chain(nn.ModuleList):
    """A sequence of `ConvNorm` layers that are all told which use this is."""

    def __init__(self, *layers: nn.Module) -> None:
        super().__init__(layers)

    def forward(self, x: Tensor, use: int = 0) -> Tensor:
        for layer in self:
            x = layer(x, use)
        return x


class SqueezeExcite(nn.Module):
    """Weigh the channels of (B, C, H, W) features by a function of their means."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.squeeze = nn.Linear(channels, bottleneck(channels))
        self.excite = nn.Linear(bottleneck(channels), channels)

    def forward(self, x: Tensor) -> Tensor:
        weights = self.excite(self.squeeze(x.mean((2, 3))).relu()).sigmoid()
        return x * weights[:, :, None, None]


def bottleneck(channels: int) -> int:
    """Return a sixteenth of a width, but enough units that a narrow model's ReLUs do not all die."""
    return max(channels // 16, 4)


def normalise(norm: nn.Module, x: Tensor) -> Tensor:
    """Apply a BatchNorm to (B, C, H, W) features. One pixel has no variance, so it gets the running one."""
    if not norm.training or x.shape[2] * x.shape[3] > 1 or x.shape[0] > 1:
        return norm(x)
    norm.training = False
    x = norm(x)
    norm.training = True
    return x


def resize(x: Tensor, like: Tensor) -> Tensor:
    """Resize a (B, C, h, w) map bilinearly to the height and width of `like`."""
    return resize_to(x, like.shape[2:]).to(x.dtype)


def join(maps: Sequence[Tensor], fusion: str) -> Tensor:
    """Concatenate ('cat') or sum ('add') maps of shape (B, C, H, W): the choice in Tables III to V."""
    return torch.cat(list(maps), 1) if fusion == 'cat' else reduce(torch.add, maps)


def joined_width(widths: Sequence[int], fusion: str) -> int:
    """Return the number of channels that `join` makes of maps with these widths."""
    return sum(widths) if fusion == 'cat' else widths[0]
