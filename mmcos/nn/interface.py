"""What every segmentor takes and gives, as tensors alone. Images are (B,3,H,W), RGB in [0,1]."""

from typing import NamedTuple, Protocol

from torch import Tensor, nn


class Output(NamedTuple):
    """Every map has the size of the images."""

    logits: Tensor  # (B,1,H,W), fp32
    restored: Tensor | None = None  # (B,3,H,W), RGB in [0,1]
    stages: Tensor | None = None  # (B,K,H,W), each stage's logits
    backgrounds: Tensor | None = None  # (B,3K,H,W), each stage's RGB background


class Segments(Protocol):
    @property
    def network(self) -> nn.Module:
        """The module that holds the weights."""

    @property
    def restores(self) -> bool: ...

    def segment(self, images: Tensor, restore: bool = False, stages: bool = False) -> Output: ...


def begin_step(network: nn.Module, progress: float) -> None:
    """Let each part decide what the host decides anew at every training step, such as a random choice.

    A replayed CUDA graph runs no Python, so a part keeps its decision in a tensor that the graph reads.
    `progress` runs from 0 to 1 over the run.
    """
    for module in network.modules():
        if decide := getattr(type(module), 'begin_step', None):
            decide(module, progress)


def to_unit(images: Tensor) -> Tensor:
    """Images travel as uint8, and become floats only on the device."""
    return images if images.is_floating_point() else images / 255
