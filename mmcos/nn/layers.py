"""Small pieces that several networks use."""

import math
from collections.abc import Sequence
from typing import TypeVar

import torch.nn.functional as F
from torch import Tensor, nn

Layer = TypeVar('Layer', nn.Conv2d, nn.Linear)


def zeroed(layer: Layer) -> Layer:
    """Start a layer at zero, so that the branch that ends in it changes nothing at first."""
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def conv3(in_channels: int, out_channels: int, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(in_channels, out_channels, 3, stride, padding=1)


def norm_groups(channels: int) -> int:
    """The number of groups for GroupNorm: up to 32, each of at least four channels."""
    return math.gcd(channels, 32, channels // 4 or 1)


def resize(maps: Tensor, size: Sequence[int], align_corners: bool = False) -> Tensor:
    if tuple(maps.shape[-2:]) == tuple(size):
        return maps
    return F.interpolate(maps, tuple(size), mode='bilinear', align_corners=align_corners)
