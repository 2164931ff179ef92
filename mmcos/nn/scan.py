"""The selective scan of Mamba (Gu and Dao, 2023), in parallel over tokens on any device, or on its own kernel."""

import torch
from torch import Tensor
from torch.autograd.function import FunctionCtx

from mmcos.errors import MmcosError, require


def _recur(keep: Tensor, add: Tensor) -> Tensor:
    """All of h[t] = keep[t] h[t-1] + add[t], along the first axis.

    Neighbouring steps are merged, which halves the problem: linear work in logarithmic depth, and
    no division, so nothing overflows however fast the state decays.
    """
    length = add.shape[0]
    if length == 1:
        return add
    pairs = length // 2
    keep_first, keep_second = keep[0 : 2 * pairs : 2], keep[1::2]
    odd = _recur(keep_first * keep_second, torch.addcmul(add[1::2], keep_second, add[0 : 2 * pairs : 2]))
    if length == 2:
        return torch.cat([add[:1], odd])
    even = torch.cat([add[:1], torch.addcmul(add[2::2], keep[2::2], odd[: (length - 1) // 2])])
    states = torch.stack([even[:pairs], odd], 1).flatten(0, 1)
    return torch.cat([states, even[pairs:]]) if length % 2 else states


class _Recurrence(torch.autograd.Function):
    """The gradient is the same recurrence run backwards, so no level of the merge is stored."""

    @staticmethod
    def forward(ctx: FunctionCtx, keep: Tensor, add: Tensor) -> Tensor:
        states = _recur(keep, add)
        ctx.save_for_backward(keep, states)
        return states

    @staticmethod
    def backward(ctx: FunctionCtx, gradient: Tensor) -> tuple[Tensor, Tensor]:
        keep, states = ctx.saved_tensors  # type: ignore[attr-defined]
        by_add = _recur(keep.roll(-1, 0).flip(0), gradient.flip(0)).flip(0)
        return torch.cat([torch.zeros_like(states[:1]), by_add[1:] * states[:-1]]), by_add


def selective_scan(x: Tensor, delta: Tensor, decay: Tensor, b: Tensor, c: Tensor) -> Tensor:
    """y[t] = c[t] . h[t], where h[t] = exp(delta[t] decay) h[t-1] + delta[t] b[t] x[t]. In fp32 or wider.

    Args:
        x: (B,G,D,L): G independent sequences of L tokens with D channels.
        delta: (B,G,D,L), positive step sizes.
        decay: (G,D,N), negative, for a state of N values.
        b: (B,G,N,L), what each token writes to the state.
        c: (B,G,N,L), what each token reads from it.

    Returns:
        (B,G,D,L).
    """
    dtype = torch.promote_types(x.dtype, torch.float32)
    # Tokens first and channels last, so that every slice in the merge is a run of whole rows.
    x, delta, b, c = (part.permute(3, 0, 1, 2).to(dtype).contiguous() for part in (x, delta, b, c))
    keep = torch.exp(delta[..., None, :] * decay.transpose(1, 2))  # (L,B,G,N,D)
    states = _Recurrence.apply(keep, (delta * x)[..., None, :] * b[..., None])
    return (states * c[..., None]).sum(-2).permute(1, 2, 3, 0)


@torch.compiler.disable
def mamba_scan(x: Tensor, delta: Tensor, decay: Tensor, b: Tensor, c: Tensor) -> Tensor:
    """`selective_scan` on mamba-ssm's CUDA kernel, which allows up to 256 states. In fp32."""
    kernel = require('mamba_ssm.ops.selective_scan_interface', 'mamba').selective_scan_fn
    if not x.is_cuda:
        raise MmcosError(
            f"model.scan='mamba' needs a CUDA device, not {x.device}. Set model.scan='torch', "
            'which takes the same weights.'
        )
    # The kernel wants one dtype, and finds a channel's group by dividing its index by D.
    x, delta, decay, b, c = (tensor.float().contiguous() for tensor in (x, delta, decay, b, c))
    return kernel(x.flatten(1, 2), delta.flatten(1, 2), decay.flatten(0, 1), b, c).reshape(x.shape)
