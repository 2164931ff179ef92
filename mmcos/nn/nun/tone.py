"""Our addition before the first DeRUN: it sets the brightness, colour and contrast of the whole image."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmcos.nn.interface import FastPart
from mmcos.nn.layers import resize, zeroed
from mmcos.nn.nun.blocks import by_colour, thumbnail

# Of a usual clean photo, in [0,1].
_BRIGHTNESS, _CONTRAST = 0.42, 0.1
_SHADING_CELLS = 4
_WIDTH = 64


class Tone(nn.Module, FastPart):
    """Darkness and haze change an image by unknown amounts. The backbone knows what the scene should look like.

    The image is standardised, given the levels that its features and statistics suggest, and blended with
    itself. A clean image can so be left as it is.
    """

    compiled_whole = True

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.from_scene = nn.Sequential(nn.LayerNorm(channels), nn.Linear(channels, _WIDTH))
        self.from_statistics = nn.Linear(12, _WIDTH)
        self.choose = nn.Sequential(
            nn.SiLU(), nn.Linear(_WIDTH, _WIDTH), nn.SiLU(), zeroed(nn.Linear(_WIDTH, 9))
        )

    def forward(self, blocks: Tensor, features: Tensor) -> Tensor:
        """blocks: (B,48,h,w), a packed RGB image. features: (B,C,h',w'), the backbone's coarsest."""
        image, small = by_colour(blocks), thumbnail(blocks)
        mean = small.mean((2, 3), keepdim=True)
        shading = resize(_cell_means(small), small.shape[-2:]) - mean
        grain = (image - small[:, :, None]).abs().mean(2)
        spreads = [part.abs().mean((2, 3)) + 2e-3 for part in (shading, small - mean - shading, grain)]
        # Each is scaled to about 1.
        statistics = torch.cat([8 * mean.flatten(1) - 2, *(spread.log() + 3.5 for spread in spreads)], 1)
        choices = self.choose(
            self.from_scene(features.float().mean((2, 3))) + self.from_statistics(statistics)
        )
        brightness, cast, contrast, unshading, share = choices.float()[..., None, None, None].split(
            (3, 1, 3, 1, 1), 1
        )
        mean, shading = mean[:, :, None], shading[:, :, None]
        level = _BRIGHTNESS + 0.2 * brightness + (1 + cast) * (mean - mean.mean(1, keepdim=True))
        gain = _CONTRAST / spreads[1].mean(1)[:, None, None, None, None] * (0.3 * contrast).exp()
        toned = level + gain * (image - mean - (0.5 + unshading) * shading)
        return (image + (1 + 4 * share).sigmoid() * (toned - image)).flatten(1, 2)


def _cell_means(small: Tensor) -> Tensor:
    """Adaptive pooling would not export to ONNX at every size."""
    window = [-(-side // _SHADING_CELLS) for side in small.shape[-2:]]
    return F.avg_pool2d(small, window, ceil_mode=True)
