"""The selective scan on mamba-ssm's CUDA kernel."""

import torch
from torch import Tensor

from mmcos.errors import MmcosError
from mmcos.extras import require


@torch.compiler.disable
def mamba_scan(x: Tensor, delta: Tensor, decay: Tensor, b: Tensor, c: Tensor) -> Tensor:
    """Run `h[t] = exp(delta[t] decay) h[t-1] + delta[t] b[t] x[t]`, and return `y[t] = sum(c[t] h[t])`.

    Args:
        x: (B, G, D, L) inputs: G groups of D channels, over L steps.
        delta: (B, G, D, L) positive step sizes.
        decay: (G, D, N) negative rates, for N states. The kernel allows up to 256.
        b: (B, G, N, L) weights from the input to the states.
        c: (B, G, N, L) weights from the states to the output.

    Returns:
        (B, G, D, L) outputs, in fp32.
    """
    kernel = require('mamba_ssm.ops.selective_scan_interface', 'mamba').selective_scan_fn
    if not x.is_cuda:
        raise MmcosError(
            f"model.scan='mamba' needs a CUDA device, not {x.device}. Set model.scan='torch', "
            'which takes the same weights.'
        )
    # The kernel wants one dtype, and finds a channel's group by dividing its index by D.
    x, delta, decay, b, c = (tensor.float().contiguous() for tensor in (x, delta, decay, b, c))
    return kernel(x.flatten(1, 2), delta.flatten(1, 2), decay.flatten(0, 1), b, c).reshape(x.shape)
