"""The micro stream: the MicroDetail Module (MDM)."""

from torch import Tensor, nn

from mmcos.nn.drrnet.layers import Chain, ConvNorm, SqueezeExcite, join, joined_width


class MicroDetail(nn.Module):
    """Gather local detail with dilated and with depthwise-separable convolutions (Eqs. 3 to 5)."""

    def __init__(self, in_channels: int, channels: int, fusion: str = 'cat') -> None:
        super().__init__()
        self.fusion = fusion
        self.stem = Chain(ConvNorm(in_channels, channels, 1), ConvNorm(channels, channels))
        self.dilated = nn.ModuleList(ConvNorm(channels, channels, dilation=rate) for rate in (1, 3, 5, 7))
        self.merge_dilated = ConvNorm(joined_width([channels] * 4, fusion), channels)
        self.separable = nn.ModuleList(
            Chain(ConvNorm(channels, channels, size, groups=channels), ConvNorm(channels, channels, 1))
            for size in (3, 5, 7)
        )
        self.merge_separable = ConvNorm(joined_width([channels] * 3, fusion), channels)
        local = joined_width([channels] * 2, fusion)
        self.attend = SqueezeExcite(local)
        self.side = Chain(ConvNorm(in_channels, 2 * channels), ConvNorm(2 * channels, channels))
        self.merge = ConvNorm(joined_width([local, channels], fusion), channels)

    def forward(self, x: Tensor) -> Tensor:
        """Map (B, in_channels, H, W) features to (B, channels, H, W)."""
        stem = self.stem(x)
        dilated = self.merge_dilated(join([branch(stem) for branch in self.dilated], self.fusion))
        separable = self.merge_separable(join([branch(stem) for branch in self.separable], self.fusion))
        local = self.attend(join([dilated, separable], self.fusion))
        return self.merge(join([local, self.side(x)], self.fusion)) + stem
