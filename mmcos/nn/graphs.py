"""Replaying work as one CUDA graph, which spares the host from launching its thousands of kernels."""

from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

import torch
from torch import Tensor

Result = TypeVar('Result')
_WARM_UPS = 3


def shapes_of(tensors: Sequence[Tensor]) -> list[tuple[torch.Size, torch.dtype]]:
    return [(tensor.shape, tensor.dtype) for tensor in tensors]


class Graph(Generic[Result]):
    """`work` for inputs of one shape. Making it runs `work` a few times, and each call reuses its outputs."""

    def __init__(self, work: Callable[..., Result], inputs: Sequence[Tensor], device: torch.device) -> None:
        self._inputs = [tensor.to(device, copy=True) for tensor in inputs]
        self._replay = capture(lambda: work(*self._inputs))

    def __call__(self, inputs: Sequence[Tensor]) -> Result:
        for own, given in zip(self._inputs, inputs):
            own.copy_(given, non_blocking=True)
        return self._replay()


def capture(work: Callable[[], Result]) -> Callable[[], Result]:
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(_WARM_UPS):
            work()
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    # A loader's pinning thread calls CUDA meanwhile, which the default mode takes for an error.
    with torch.cuda.graph(graph, stream=side, capture_error_mode='thread_local'):
        outputs = work()

    def replay() -> Result:
        graph.replay()
        return outputs

    return replay
