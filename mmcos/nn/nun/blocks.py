"""Images as 4 x 4 blocks, the form in which the unfolding keeps all of its state.

A packed image is (B,16C,H/4,W/4), channels last. Convolutions on it are wide and small, where those
on three channels at full size are slow, and no step has to convert it.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmcos.nn.interface import FastPart

SIDE = 4
AREA = SIDE * SIDE


class ThumbnailReader(nn.Module, FastPart):
    """A prompt or a scorer that is given each image's `thumbnail`, and not the image."""

    compiled_whole = True


def pack(image: Tensor) -> Tensor:
    """From (B,C,H,W). The edge is repeated where a side is not a multiple of four."""
    height, width = image.shape[-2:]
    if height % SIDE or width % SIDE:
        image = F.pad(image, (0, -width % SIDE, 0, -height % SIDE), mode='replicate')
    cells = image.unflatten(3, (-1, SIDE)).unflatten(2, (-1, SIDE))  # (B,C,h,4,w,4)
    return cells.permute(0, 2, 4, 1, 3, 5).flatten(3).contiguous().permute(0, 3, 1, 2)


def unpack(blocks: Tensor, size: Sequence[int]) -> Tensor:
    """To (B,C,H,W), for an image of `size`."""
    cells = blocks.unflatten(1, (-1, SIDE, SIDE)).permute(0, 1, 4, 2, 5, 3)
    return cells.flatten(4).flatten(2, 3)[..., : size[0], : size[1]]


def by_colour(blocks: Tensor) -> Tensor:
    """A view (B,C,16,h,w), on which per-pixel formulas read as they do on an image."""
    return blocks.unflatten(1, (-1, AREA))


def thumbnail(blocks: Tensor) -> Tensor:
    """Each block's mean, (B,C,h,w)."""
    return blocks.permute(0, 2, 3, 1).unflatten(3, (-1, AREA)).mean(4).permute(0, 3, 1, 2)


def concatenate(parts: Sequence[Tensor]) -> Tensor:
    """Along the channels, and channels last whatever the parts' strides suggest."""
    return torch.cat([part.permute(0, 2, 3, 1) for part in parts], 3).permute(0, 3, 1, 2)
