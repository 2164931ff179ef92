"""The Dual Reverse Refinement Module (DRRM), which corrects coarser predictions level by level."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmcos.nn.drrnet.layers import Chain, ConvNorm, SqueezeExcite, bottleneck
from mmcos.nn.spectral import filter_spectrum


class ReverseRefinement(nn.Module):
    """Predict a correction from spatial, spectral and reverse-attended features (Eq. 8).

    Args:
        priors: how many coarser predictions it is given. With one, as at the deepest level, there is no
            reverse attention.
    """

    def __init__(self, channels: int, priors: int, uses: int = 1) -> None:
        super().__init__()
        self.stem = Chain(PriorConv(channels, priors, uses), ConvNorm(channels, channels, uses=uses))
        self.spatial = Chain(
            ConvNorm(channels, channels, groups=channels, uses=uses),
            ConvNorm(channels, channels, 1, uses=uses),
        )
        self.spectral = Chain(
            ConvNorm(channels, channels // 2, 1, uses=uses),
            ConvNorm(channels // 2, channels, uses=uses),
            ConvNorm(channels, bottleneck(channels), 1, uses=uses),
        )
        self.modulate = nn.Conv2d(bottleneck(channels), channels, 1)
        self.merge = ConvNorm(2 * channels, channels, uses=uses)
        self.attend = SqueezeExcite(channels)
        self.out = ConvNorm(2 * channels, channels, uses=uses)
        self.classify = nn.Conv2d(channels, 1, 1)

    def forward(self, fused: Tensor, priors: Sequence[Tensor], use: int = 0) -> Tensor:
        """Return the (B, 1, H, W) logits to add to the priors.

        Args:
            fused: (B, channels, H, W) features.
            priors: coarser predictions, as (B, 1, H, W) logits.
        """
        logits = torch.cat(list(priors), 1).to(fused.dtype)
        x = self.stem((fused, logits), use)
        filtered = filter_spectrum(x, lambda real, _: self.modulate(self.spectral(real, use)).sigmoid())
        attended = self.attend(self.merge(torch.cat([self.spatial(x, use), filtered], 1), use))
        if len(priors) > 1:
            fused = fused * (-logits).sigmoid().sum(1, keepdim=True).to(fused.dtype)
        return self.classify(self.out(torch.cat([attended, fused], 1), use))


class PriorConv(ConvNorm):
    """A 1x1 CBR over features and logit maps, as if each map were repeated to the features' width.

    Equal channels need only the sum of their weights. The weights stay apart because Adam steps each by
    about the same amount, so a single one would learn `channels` times more slowly.
    """

    def __init__(self, channels: int, priors: int, uses: int = 1) -> None:
        super().__init__((1 + priors) * channels, channels, 1, uses=uses)

    def convolve(self, conv: nn.Conv2d, x: Tensor | tuple[Tensor, Tensor]) -> Tensor:
        features, logits = x
        channels = features.shape[1]
        summed = conv.weight[:, channels:].unflatten(1, (-1, channels)).sum(2)
        out = F.conv2d(features, conv.weight[:, :channels], conv.bias)
        for weight, logit in zip(summed.to(out.dtype).unbind(1), logits.split(1, 1)):
            out = torch.addcmul(out, logit, weight)
        return out


class PlainClassifier(nn.Module):
    """What stands in for GRD or DRRM when it is off (Table II): a 3x3 CBR and a 1x1 convolution."""

    def __init__(self, in_channels: int, channels: int, uses: int = 1) -> None:
        super().__init__()
        self.out = ConvNorm(in_channels, channels, uses=uses)
        self.classify = nn.Conv2d(channels, 1, 1)

    def forward(self, x: Tensor, priors: Sequence[Tensor] = (), use: int = 0) -> Tensor:
        """Map (B, in_channels, H, W) features to (B, 1, H, W) logits, without looking at the priors."""
        return self.classify(self.out(x, use))
