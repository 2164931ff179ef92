"""Frozen linear layers that multiply in 8 bits: in torch, in training's backward pass, and in an ONNX file."""

from functools import cached_property
from typing import cast

import torch
from torch import Tensor, nn
from torch.autograd.function import FunctionCtx

_NARROWEST = 128  # a narrower layer gains less than its conversion costs
_MOST_WEIGHT = 63  # without VNNI, sums of products with full 8-bit weights overflow
_MOST_TOKEN, _ZERO = 127, 128
_BLOCK = 2**18  # values


def cpu_has_int8() -> bool:
    return torch.backends.mkldnn.is_available() and torch.cpu._is_avx2_supported()


class Int8Matrix:
    """Weights (out, in), rounded with a scale for each row."""

    def __init__(self, weight: Tensor) -> None:
        scales = _peaks(weight) / _MOST_WEIGHT
        self.levels, self.scales = _rounded(weight, scales).sub_(_ZERO).view(torch.int8), scales[:, 0]

    def multiply(self, tokens: Tensor, bias: Tensor | None = None) -> Tensor:
        """Each token has a scale of its own. A ViT has a few so large that the rest would round to zero."""
        scales = _peaks(tokens).float() / _MOST_TOKEN
        product = (self._in_onnx if torch.onnx.is_in_onnx_export() else self._in_torch)(tokens, scales)
        return product.mul_(scales) if bias is None else product.mul_(scales).add_(bias)

    def __getstate__(self) -> dict[str, Tensor]:
        """oneDNN's packed weights cannot be copied, and are made again when they are needed."""
        return dict(levels=self.levels, scales=self.scales)

    @cached_property
    def _packed(self) -> tuple[Tensor, Tensor, Tensor]:
        zeros = torch.zeros(len(self.scales), dtype=torch.int64)
        return torch.ops.onednn.qlinear_prepack(self.levels, None), self.scales, zeros

    @torch.compiler.disable
    def _in_torch(self, tokens: Tensor, scales: Tensor) -> Tensor:
        return torch.ops.onednn.qlinear_pointwise(
            _rounded(tokens, scales), 1.0, _ZERO, *self._packed, None, 1.0, 0, torch.float32, 'none', [], ''
        )

    def _in_onnx(self, tokens: Tensor, scales: Tensor) -> Tensor:
        """Runtimes know this pattern as one product of integers."""

        def node(kind: str, dtype: torch.dtype, *inputs: Tensor) -> Tensor:
            return torch.onnx.ops.symbolic(kind, inputs, dtype=dtype, shape=inputs[0].shape)

        unit = torch.tensor(1.0), torch.tensor(_ZERO, dtype=torch.uint8)
        levels = node('QuantizeLinear', torch.uint8, tokens / scales, *unit)
        weights = node('DequantizeLinear', torch.float32, self.levels.T, self.scales)
        return node('DequantizeLinear', torch.float32, levels, *unit) @ weights


def _peaks(rows: Tensor) -> Tensor:
    return torch.maximum(rows.amax(-1, keepdim=True), -rows.amin(-1, keepdim=True)) + 1e-30


def _rounded(rows: Tensor, scales: Tensor) -> Tensor:
    """As uint8, around `_ZERO`. A block at a time stays in the cache, and asks the system for no new memory."""
    levels, middle = torch.empty(rows.shape, dtype=torch.uint8), torch.tensor(_ZERO + 0.5)
    blocks = (part.flatten(0, -2).split(_BLOCK // rows.shape[-1] + 1) for part in (levels, rows, scales))
    for block, values, scale in zip(*blocks):
        block.copy_(torch.addcdiv(middle, values, scale))
    return levels


class Int8Linear(nn.Linear):
    """An `nn.Linear` until `to_int8` is called."""

    bears_int8 = False  # its network has been shown to keep its scores, so the fast path may make that call
    matrix: Int8Matrix | None = None

    def to_int8(self, keep_weight: bool = True) -> None:
        """The weights can no longer learn. If they are kept, gradients pass through, and the layer can be saved."""
        self.matrix = self.matrix or Int8Matrix(self.weight.detach())
        if not keep_weight:
            self.weight = nn.Parameter(torch.empty(0), requires_grad=False)

    def forward(self, tokens: Tensor) -> Tensor:
        if self.matrix is None:
            return super().forward(tokens)
        if tokens.requires_grad:
            return _Product.apply(tokens, self.bias, self.matrix, self.transposed)
        return self.matrix.multiply(tokens, self.bias)

    @cached_property
    def transposed(self) -> Int8Matrix:
        return Int8Matrix(self.weight.T)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: FunctionCtx, tokens: Tensor, bias: Tensor | None, matrix: Int8Matrix, transposed: Int8Matrix
    ) -> Tensor:
        ctx.transposed = transposed  # type: ignore[attr-defined]
        return matrix.multiply(tokens, bias)

    @staticmethod
    def backward(ctx: FunctionCtx, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        return ctx.transposed.multiply(gradient), None, None, None  # type: ignore[attr-defined]


def quantise(network: nn.Module) -> int:
    """Switch every wide linear layer to 8 bits, for inference, and count them."""
    layers = [
        layer
        for layer in network.modules()
        if (type(layer) is nn.Linear or isinstance(layer, Int8Linear))
        and min(layer.weight.shape) >= _NARROWEST
    ]
    for layer in layers:
        if not isinstance(layer, Int8Linear):
            layer.__class__ = Int8Linear
        cast(Int8Linear, layer).to_int8()
    return len(layers)
