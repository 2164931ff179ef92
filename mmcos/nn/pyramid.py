"""A light top-down decoder: NUN's own mask predictor."""

from collections.abc import Sequence

from torch import Tensor, nn

from mmcos.nn.layers import norm_groups, resize


def _block(in_channels: int, channels: int, kernel: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(in_channels, channels, kernel, padding=kernel // 2, bias=False),
        nn.GroupNorm(norm_groups(channels), channels),
        nn.ReLU(inplace=True),
    )


class PyramidDecoder(nn.Module):
    def __init__(self, in_channels: Sequence[int], channels: int) -> None:
        super().__init__()
        self.lateral = nn.ModuleList(_block(count, channels, 1) for count in in_channels)
        self.merge = nn.ModuleList(_block(channels, channels, 3) for _ in in_channels[1:])
        self.classify = nn.Conv2d(channels, 1, 3, padding=1)

    def forward(self, features: Sequence[Tensor]) -> list[Tensor]:
        """Feature maps, fine to coarse, to a list of one logit map (B,1,h,w) at the finest size."""
        levels = [lateral(level) for lateral, level in zip(self.lateral, features)]
        maps = levels.pop()
        for merge in self.merge:
            finer = levels.pop()
            maps = merge(finer + resize(maps, finer.shape[-2:]))
        return [self.classify(maps)]
