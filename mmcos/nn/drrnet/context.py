"""The macro stream: the OmniContext Module (OCM)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmcos.nn.drrnet.layers import ConvNorm, bottleneck, join, joined_width, resize


class OmniContext(nn.Module):
    """Look at the input at half, full and double resolution, and mix the three per pixel (Eqs. 1 and 2)."""

    def __init__(self, in_channels: int, channels: int, fusion: str = 'cat') -> None:
        super().__init__()
        self.fusion = fusion
        self.coarse = ConvNorm(in_channels, channels, stride=2, relu=False)
        self.middle = nn.Conv2d(in_channels, channels, 1)
        self.fine = ZoomedConv(in_channels, channels)
        self.enhance = nn.ModuleList(ConvNorm(channels, channels) for _ in range(3))
        joined = joined_width([channels] * 3, fusion)
        self.select = nn.Sequential(
            ConvNorm(joined, joined, 1),
            nn.Conv2d(joined, bottleneck(4 * channels), 1),
            nn.ReLU(inplace=True),
            nn.Conv2d(bottleneck(4 * channels), 3, 1),
        )
        self.shortcut = ConvNorm(in_channels, channels, 1, relu=False)

    def forward(self, x: Tensor) -> Tensor:
        """Map (B, in_channels, H, W) features to (B, channels, H, W)."""
        views = resize(self.coarse(x), x), self.middle(x), self.fine(x)
        branches = [enhance(view) for enhance, view in zip(self.enhance, views)]
        weights = self.select(join(branches, self.fusion)).softmax(1)
        out = self.shortcut(x)
        for branch, weight in zip(branches, weights.to(out.dtype).split(1, 1)):
            out = torch.addcmul(out, branch, weight)
        return out


class ZoomedConv(nn.Conv2d):
    """Bilinear upsampling by 2, a 3x3 convolution and bilinear downsampling, at a quarter of the cost.

    The three steps are linear, and together reach one pixel in each direction, so they are one 3x3
    convolution at the input's resolution. The weights are those of the convolution in the middle.
    """

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__(in_channels, out_channels, 3)

    def forward(self, x: Tensor) -> Tensor:
        """Map (B, in_channels, H, W) features to (B, out_channels, H, W)."""
        across = _spread(self.weight, 3)
        out = F.conv2d(x, _spread(across, 2), self.bias, padding=1)

        # Upsampling repeats the border where the convolution above saw zeros. Only the kernel's centre
        # taps notice: on the border they miss an eighth of the pixel, along each axis.
        # The strides step from one border straight to the other; slicing `x` has a far slower backward pass.
        down, along = (max(size - 1, 1) for size in x.shape[2:])
        rows = F.conv2d(x, across[:, :, 1:2] / 8, stride=(down, 1), padding=(0, 1))
        columns = F.conv2d(x, _spread(self.weight[..., 1:2], 2) / 8, stride=(1, along), padding=(1, 0))
        corners = F.conv2d(x, self.weight[:, :, 1:2, 1:2] / 64, stride=(down, along))
        for end in (0, -1):
            rows[..., end] += corners[..., end]
        for end in (0, -1):
            out[:, :, end] += rows[:, :, end]
            out[..., end] += columns[..., end]
        return out


def _spread(kernel: Tensor, dim: int) -> Tensor:
    """Turn three taps at double resolution, along `dim`, into the three taps that act on the input."""
    before, centre, after = kernel.unbind(dim)
    taps = before / 2 + centre / 8, (before + after) / 2 + centre * 0.75, after / 2 + centre / 8
    return torch.stack(taps, dim)
