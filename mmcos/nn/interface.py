"""What a segmentor takes and gives, and what its parts tell the fast path. Images are (B,3,H,W), RGB in [0,1]."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol, TypeVar

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

Result = TypeVar('Result')


class Output(NamedTuple):
    """Every map has the size of the images."""

    logits: Tensor  # (B,1,H,W), fp32
    restored: Tensor | None = None  # (B,3,H,W), RGB in [0,1]
    stages: Tensor | None = None  # (B,K,H,W), each stage's logits
    backgrounds: Tensor | None = None  # (B,3K,H,W), each stage's RGB background


class TensorModel(Protocol):
    """Any segmentor, as the predictor sees it."""

    @property
    def network(self) -> nn.Module:
        """The module that holds the weights."""

    @property
    def restores(self) -> bool: ...

    def segment(self, images: Tensor, restore: bool = False, stages: bool = False) -> Output: ...


class FastPart:
    """Mixed into a module that has something to tell the fast path. These are all the things that it can say."""

    compiled_whole = False  # as one piece, whose code its like share
    capturable = True  # False if its Python reads tensors, or decides anew at each call
    replayed = False  # set from outside: each training step must do the same operations

    def begin_step(self, progress: float) -> None:
        """Make this training step's choices, such as random ones. `progress` runs from 0 to 1 over the run.

        A replayed CUDA graph runs no Python, so keep a choice in a tensor that the graph reads.
        """

    def fold_for_inference(self) -> None:
        """Merge layers, in place, where that gives the same result sooner."""

    def idle_parts(self, training: bool) -> list[nn.Module]:
        """The modules inside it that are never called in training, or never in inference."""
        return []


class Recomputing(nn.Module, FastPart):
    """A module that can trade a second forward pass for the memory of its activations."""

    recompute = False
    recompute_if_tight = False  # judge the room before the first step, and do not wait to run out

    def recomputed(self, part: Callable[..., Result], *inputs: object) -> Result:
        if self.recompute and torch.is_grad_enabled():
            # A replayed step draws no random numbers, and a graph cannot save their generator's state.
            return checkpoint(part, *inputs, use_reentrant=False, preserve_rng_state=not self.replayed)
        return part(*inputs)


def fast_parts(network: nn.Module) -> list[FastPart]:
    return [module for module in network.modules() if isinstance(module, FastPart)]


def outermost(network: nn.Module, wanted: Callable[[nn.Module], bool]) -> Iterator[nn.Module]:
    """The wanted modules that lie inside no other."""
    if wanted(network):
        yield network
    else:
        for child in network.children():
            yield from outermost(child, wanted)


def begin_step(network: nn.Module, progress: float) -> None:
    for module in fast_parts(network):
        module.begin_step(progress)


def to_unit(images: Tensor) -> Tensor:
    """Images travel as uint8, and become floats only on the device."""
    return images if images.is_floating_point() else images / 255
