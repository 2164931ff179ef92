"""A plain vision transformer as a pyramid of four feature maps."""

import math

import torch
import torch.nn.functional as F
from timm.models import VisionTransformer
from torch import Tensor, nn

from mmcos.nn.int8 import Int8Linear
from mmcos.nn.interface import FastPart, Recomputing
from mmcos.nn.layers import resize

CHANNELS = (64, 128, 256, 256)
_STRIDE = 16
_FEW_TOKENS = 700


class AdaptedLinear(Int8Linear, FastPart):
    """A linear layer plus a low-rank term that starts at zero (LoRA, Hu et al., 2021, with a scale of 1)."""

    def __init__(self, layer: nn.Linear, rank: int, bears_int8: bool = False) -> None:
        super().__init__(layer.in_features, layer.out_features, device='meta')
        self.weight, self.bias = layer.weight, layer.bias
        self.down = nn.Linear(layer.in_features, rank, bias=False)
        self.up = nn.Linear(rank, layer.out_features, bias=False)
        nn.init.zeros_(self.up.weight)
        self.merged, self.bears_int8 = False, bears_int8

    def forward(self, tokens: Tensor) -> Tensor:
        if self.merged:
            return super().forward(tokens)
        rows = tokens.flatten(0, -2)
        plain = super().forward(rows)
        # Laid out so that no product, forward or backward, ends in the narrow side. MKL is 8 times slower there.
        low, up = (self.down.weight @ rows.T).T, self.up.weight.T.contiguous()
        return plain.addmm_(low, up.to(plain.dtype)).unflatten(0, tokens.shape[:-1])

    @torch.no_grad()
    def fold_for_inference(self) -> None:
        if not self.merged:
            self.weight.data = self.weight.addmm(self.up.weight, self.down.weight)
            self.merged, self.matrix = True, None  # training's 8-bit weights lack the adapter


def add_adapters(network: nn.Module, rank: int, bears_int8: bool = False) -> None:
    for owner in list(network.modules()):
        for name, layer in list(owner.named_children()):
            if isinstance(layer, nn.Linear):
                setattr(owner, name, AdaptedLinear(layer, rank, bears_int8))


def _halving(in_channels: int, channels: int) -> nn.Module:
    convolution = nn.Conv2d(in_channels, channels, 3, 2, 1, bias=False)
    return nn.Sequential(convolution, nn.GroupNorm(8, channels), nn.GELU())


class TokenPyramid(Recomputing):
    """Maps of `CHANNELS` at strides 4 to 32, for images of any size.

    The image is scaled so that the tokens lie at stride 16, whatever the patch size. Four evenly spaced
    blocks are mixed there and enlarged, and a small convolutional stem adds the detail that tokens lack.
    """

    def __init__(self, vit: VisionTransformer) -> None:
        super().__init__()
        self.vit = vit
        self.taps = [max(len(vit.blocks) * quarter // 4 - 1, 0) for quarter in (1, 2, 3, 4)]
        self.mix = nn.Conv2d(4 * vit.embed_dim, CHANNELS[2], 1)
        self.to_8 = nn.ConvTranspose2d(CHANNELS[2], CHANNELS[1], 2, 2)
        self.to_4 = nn.ConvTranspose2d(CHANNELS[1], CHANNELS[0], 2, 2)
        self.detail_4 = nn.Sequential(_halving(3, 32), _halving(32, CHANNELS[0]))
        self.detail_8 = _halving(CHANNELS[0], CHANNELS[1])
        self._resamplers: dict[tuple[int, int, torch.device], Tensor] = {}

    def forward(self, images: Tensor) -> list[Tensor]:
        at_16 = self.mix(self.token_maps(images))
        at_8 = self.to_8(F.gelu(at_16))
        at_4 = self.to_4(F.gelu(at_8))
        detail_4 = self.detail_4(images)
        detail_8 = self.detail_8(detail_4)
        return [
            resize(at_4, detail_4.shape[-2:]) + detail_4,
            resize(at_8, detail_8.shape[-2:]) + detail_8,
            at_16,
            F.avg_pool2d(at_16, 2, ceil_mode=True),
        ]

    def token_maps(self, images: Tensor) -> Tensor:
        """The normed outputs of the four blocks, (B,4D,H/16,W/16)."""
        vit, patches = self.vit, self.vit.patch_embed
        grid = [math.ceil(side / _STRIDE) for side in images.shape[-2:]]
        scaled = resize(images, [count * side for count, side in zip(grid, patches.patch_size)])
        tokens = patches.norm(patches.proj(scaled).flatten(2).transpose(1, 2))  # (B,hw,D)
        tokens = vit.norm_pre(self._placed(tokens, grid))
        outputs = []
        # In a CPU's bf16, the fused kernel's backward pass takes up to three times as long as plain products.
        fused = not (self.training and torch.is_autocast_enabled('cpu') and tokens.shape[1] <= _FEW_TOKENS)
        for block in vit.blocks:
            block.attn.fused_attn = fused  # type: ignore[union-attr]
            tokens = self.recomputed(block, tokens)
            outputs.append(tokens)
        tapped = [vit.norm(outputs[index][:, vit.num_prefix_tokens :]) for index in self.taps]
        return torch.cat(tapped, 2).unflatten(1, grid).permute(0, 3, 1, 2)

    def _placed(self, tokens: Tensor, grid: list[int]) -> Tensor:
        """The tokens with their positions added, after the class and register tokens."""
        vit = self.vit
        prefix: list[Tensor] = [token for token in (vit.cls_token, vit.reg_token) if token is not None]
        if vit.pos_embed is not None:
            rows, columns = vit.patch_embed.grid_size
            first = vit.pos_embed.shape[1] - rows * columns
            table = vit.pos_embed[0, first:].unflatten(0, (rows, columns))
            with torch.autocast(tokens.device.type, enabled=False):
                table = self._resampler(columns, grid[1], table.device) @ table
                table = self._resampler(rows, grid[0], table.device) @ table.flatten(1)
            tokens = tokens + table.reshape(grid[0] * grid[1], -1)
            if first:
                prefix = [torch.cat(prefix, 1) + vit.pos_embed[:, :first]]
        return torch.cat([*(token.expand(tokens.shape[0], -1, -1) for token in prefix), tokens], 1)

    def _resampler(self, have: int, want: int, device: torch.device) -> Tensor:
        """timm's bicubic resampling as a matrix, which is quick to apply, and exports."""
        if (have, want, device) not in self._resamplers:
            identity = torch.eye(have)[None, None]
            matrix = F.interpolate(identity, (want, have), mode='bicubic', antialias=True)
            self._resamplers[have, want, device] = matrix[0, 0].to(device)
        return self._resamplers[have, want, device]
