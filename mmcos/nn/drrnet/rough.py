"""The Global Rough Decoder (GRD), which makes the first, coarse prediction."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmcos.nn.drrnet.layers import Chain, ConvNorm

HEADS = 8
SIZES = (3, 5, 7)


class GlobalRoughDecoder(nn.Module):
    """A multi-scale transformer block beside a convolutional path, then a classifier (Eq. 7)."""

    def __init__(self, in_channels: int, channels: int) -> None:
        super().__init__()
        self.stem = Chain(
            ConvNorm(in_channels, channels, 1, relu=False), ConvNorm(channels, channels, relu=False)
        )
        self.attention = nn.Sequential(ChannelNorm(channels), MultiScaleAttention(channels))
        self.feed_forward = nn.Sequential(ChannelNorm(channels), MultiScaleFeedForward(channels))
        self.side = Chain(
            ConvNorm(in_channels, 2 * channels, relu=False), ConvNorm(2 * channels, channels, relu=False)
        )
        self.merge = ConvNorm(2 * channels, channels)
        self.classify = nn.Sequential(
            ConvNorm(channels, channels // 2, relu=False),
            nn.PReLU(),
            nn.Dropout2d(0.1),
            nn.Conv2d(channels // 2, 1, 1),
        )

    def forward(self, x: Tensor) -> Tensor:
        """Map (B, in_channels, H, W) features to (B, 1, H, W) logits."""
        stem = self.stem(x)
        attended = stem + self.attention(stem)
        attended = attended + self.feed_forward(attended)
        return self.classify(self.merge(torch.cat([attended, self.side(x)], 1)) + stem)


class ChannelNorm(nn.LayerNorm):
    """LayerNorm over the channels of (B, C, H, W) features."""

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class MultiScaleAttention(nn.Module):
    """Attention across the channels of (B, C, H, W) features, once for each depthwise kernel size."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.projections = nn.ModuleList(
            nn.Sequential(nn.Conv2d(channels, 3 * channels, 1), _depthwise(3 * channels, size))
            for size in SIZES
        )
        self.temperature = nn.Parameter(torch.ones(len(SIZES), HEADS, 1, 1))
        self.out = nn.Conv2d(len(SIZES) * channels, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        batch, channels, height, width = x.shape
        projected = torch.stack([project(x) for project in self.projections], 1)
        shape = batch, len(SIZES), 3, HEADS, channels // HEADS, height * width
        query, key, value = projected.reshape(shape).unbind(2)
        # In fp32, since fp16 rounds the floor under the length to zero.
        query, key = (F.normalize(part.float(), dim=-1, eps=1e-6).to(value.dtype) for part in (query, key))
        weights = (query @ key.transpose(-1, -2) * self.temperature).softmax(-1)
        return self.out((weights @ value).reshape(batch, len(SIZES) * channels, height, width))


class MultiScaleFeedForward(nn.Module):
    """A GELU-gated feed-forward layer on (B, C, H, W) features, once for each depthwise kernel size."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        hidden = 4 * channels
        self.expand = nn.Conv2d(channels, hidden, 1)
        self.filters = nn.ModuleList(_depthwise(hidden, size) for size in SIZES)
        self.out = nn.Conv2d(len(SIZES) * hidden, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        x = self.expand(x)
        x = torch.cat([depthwise(x) for depthwise in self.filters], 1)
        return self.out(F.gelu(x) * x)


def _depthwise(channels: int, size: int) -> nn.Conv2d:
    return nn.Conv2d(channels, channels, size, padding=size // 2, groups=channels)
