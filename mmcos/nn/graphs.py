"""Replaying work as one CUDA graph, which spares the host from launching its thousands of kernels."""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Generic, TypeVar

import torch
from torch import Tensor

Result = TypeVar('Result')
_WARM_UPS = 3


class Graph(Generic[Result]):
    """`work` for inputs of one shape. Making it runs `work` a few times, and each call reuses its outputs."""

    def __init__(self, work: Callable[..., Result], inputs: Sequence[Tensor], device: torch.device) -> None:
        # Zeros, so that the first replay shows whether the graph reads its inputs.
        self._inputs = [torch.zeros_like(tensor, device=device) for tensor in inputs]
        self._replay = capture(lambda: work(*self._inputs))

    def __call__(self, *inputs: Tensor) -> Result:
        for own, given in zip(self._inputs, inputs):
            own.copy_(given, non_blocking=True)
        return self._replay()


def capture(work: Callable[[], Result]) -> Callable[[], Result]:
    graph = torch.cuda.CUDAGraph()
    with _side_stream() as side:
        for _ in range(_WARM_UPS):
            work()
        # A loader's pinning thread calls CUDA meanwhile, which the default mode takes for an error.
        recording = torch.cuda.graph(graph, stream=side, capture_error_mode='thread_local')
        with _no_collection(), _generator_kept(), recording:
            outputs = work()

    def replay() -> Result:
        graph.replay()
        return outputs

    return replay


@contextmanager
def _side_stream() -> Iterator[torch.cuda.Stream]:
    """`torch.cuda.graph` stays on its own stream if the capture fails. This leaves it in any case."""
    main, side = torch.cuda.current_stream(), torch.cuda.Stream()
    side.wait_stream(main)
    try:
        with torch.cuda.stream(side):
            yield side
    finally:
        main.wait_stream(side)


@contextmanager
def _no_collection() -> Iterator[None]:
    """Finalisers, such as Triton's and an old graph's, make CUDA calls that would spoil a capture."""
    collects = gc.isenabled()
    gc.collect()
    gc.disable()
    try:
        yield
    finally:
        if collects:
            gc.enable()


@contextmanager
def _generator_kept() -> Iterator[None]:
    """In older versions of torch, a failed capture leaves the generator refusing to draw outside a graph."""
    generator = torch.cuda.default_generators[torch.cuda.current_device()]
    before = generator.clone_state()
    try:
        yield
    except Exception:
        generator.graphsafe_set_state(before)
        raise
