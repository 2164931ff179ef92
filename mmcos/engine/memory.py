"""Whether a GPU has room for a step's activations, so that NUN need not compute them twice."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

# A step's peak is more than what it keeps for the backward pass, and validation needs room too.
_HEADROOM = 1.6


def free_bytes(device: torch.device) -> int:
    return torch.cuda.mem_get_info(device)[0] if device.type == 'cuda' else 0


def has_room(forward: Callable[..., object], batch: Sequence[Tensor], device: torch.device) -> bool:
    """Judged from one image and from two, which any card can hold."""
    if not (free := free_bytes(device)):
        return False
    one, two = (_kept_bytes(forward, [part[:count].to(device) for part in batch]) for count in (1, 2))
    return _HEADROOM * (one + (two - one) * (len(batch[0]) - 1)) < free


def _kept_bytes(forward: Callable[..., object], batch: Sequence[Tensor]) -> int:
    kept: dict[int, int] = {}

    def note(tensor: Tensor) -> Tensor:
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        forward(*batch)
    return sum(kept.values())
