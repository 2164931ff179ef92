"""The compact three-level U-Net behind NUN's background and restoration steps (Eq. 18 and 23)."""

import torch.nn.functional as F
from torch import Tensor, nn

from mmcos.nn.interface import FastPart
from mmcos.nn.layers import conv3, zeroed


class UNet(nn.Module, FastPart):
    """Maps (B,in,h,w) to (B,out,h,w), and to zero until trained.

    It has no normalisation, as it must see the brightness and contrast that it corrects.
    """

    compiled_whole = True

    def __init__(self, in_channels: int, out_channels: int, width: int) -> None:
        super().__init__()
        self.enter = nn.Conv2d(in_channels, width, 1)
        self.fine = conv3(width, width)
        self.down = nn.ModuleList(conv3(width, width, stride=2) for _ in range(2))
        self.whole_image = nn.Linear(width, width)
        self.up = nn.ModuleList(conv3(width, width) for _ in range(2))
        self.leave = zeroed(nn.Conv2d(width, out_channels, 1))
        for layer in (self.enter, self.fine, *self.down, *self.up):
            nn.init.kaiming_normal_(layer.get_parameter('weight'), nonlinearity='linear')

    def forward(self, maps: Tensor) -> Tensor:
        maps = self.enter(maps)
        levels = [maps + F.relu(self.fine(maps))]
        for down in self.down:
            levels.append(F.relu(down(levels[-1])))
        maps = levels.pop()
        maps = maps + self.whole_image(maps.mean((2, 3)))[..., None, None]
        for up in self.up:
            skip = levels.pop()
            maps = skip + F.relu(up(skip + F.interpolate(maps, skip.shape[-2:])))
        return self.leave(maps)
