"""Macro-Micro Fusion (MMF): where the two streams meet."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmcos.nn.drrnet.layers import ConvNorm, join, joined_width, normalise
from mmcos.nn.spectral import amplitude, filter_spectrum

GROUPS = 4


class MacroMicroFusion(nn.Module):
    """Fuse context and detail in space and in frequency, then gate the result (Eq. 6)."""

    def __init__(self, channels: int, fusion: str = 'cat', uses: int = 1) -> None:
        super().__init__()
        self.fusion = fusion
        self.context = ConvNorm(channels, channels, 1, uses=uses)
        self.detail = ConvNorm(channels, channels, 1, uses=uses)
        joined = joined_width([channels] * 2, fusion)
        self.groups = GroupFusion(joined, uses)
        self.merge = ConvNorm(2 * joined, channels, uses=uses)
        self.gate = GatedConv(channels, uses)
        self.out = ConvNorm(channels, channels, uses=uses)

    def forward(self, context: Tensor, detail: Tensor, use: int = 0) -> Tensor:
        """Map two (B, channels, H, W) feature maps to one."""
        x = join([self.context(context, use), self.detail(detail, use)], self.fusion)
        x = self.merge(torch.cat([x, self.groups(x, use)], 1), use)
        return self.out(torch.addcmul(x, self.gate(x, use), x), use)


class GroupFusion(nn.Module):
    """The paper's four GroupFusionBlocks, side by side in grouped convolutions."""

    def __init__(self, channels: int, uses: int = 1) -> None:
        super().__init__()
        self.spatial = ConvNorm(channels, channels, groups=GROUPS, uses=uses)
        self.modulate = nn.Sequential(
            nn.Conv2d(channels, channels, 1, groups=GROUPS),
            nn.ReLU(inplace=True),
            nn.Conv2d(channels, channels, 1, groups=GROUPS),
            nn.Sigmoid(),
        )
        self.gamma = nn.Parameter(torch.zeros(GROUPS))

    def forward(self, x: Tensor, use: int = 0) -> Tensor:
        """Map (B, channels, H, W) features to the same shape."""
        filtered = filter_spectrum(x, lambda real, imaginary: self.modulate(amplitude(real, imaginary)))
        gamma = self.gamma[:, None].expand(-1, x.shape[1] // GROUPS).reshape(-1, 1, 1)
        return torch.addcmul(self.spatial(x, use), filtered, gamma.to(filtered.dtype))


class GatedConv(nn.Module):
    """A 3x3 convolution, masked by the sigmoid of a second one and normalised."""

    def __init__(self, channels: int, uses: int = 1) -> None:
        super().__init__()
        self.value = nn.Conv2d(channels, channels, 3, padding=1)
        self.mask = nn.Conv2d(channels, channels, 3, padding=1)
        self.norms = nn.ModuleList(nn.BatchNorm2d(channels) for _ in range(uses))

    def forward(self, x: Tensor, use: int = 0) -> Tensor:
        """Map (B, channels, H, W) features to the same shape."""
        gated = F.leaky_relu(self.value(x), 0.2, inplace=True) * self.mask(x).sigmoid()
        return normalise(self.norms[use], gated)


class Sum(nn.Module):
    """What fuses the two streams when MMF is off (Table II)."""

    def forward(self, context: Tensor, detail: Tensor, use: int = 0) -> Tensor:
        return context + detail
