"""The fastest way to run some work that proves right: compiled, captured or eager. Training and prediction share it."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from weakref import WeakSet

import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from mmcos.errors import first_line
from mmcos.log import logger
from mmcos.nn.capturable import has_hooks, prepare_for_replay, uncapturable
from mmcos.nn.devices import DOCTOR, is_out_of_memory, release_memory
from mmcos.nn.fast import FastPath, compile_blocks
from mmcos.nn.graphs import Graph

Outputs = Sequence[Tensor | None]
Work = Callable[..., Outputs]
# Capturing takes some seconds, which this many calls win back.
WORTH_CAPTURING = 50
# A replay may differ from an eager pass by some times what a second eager pass does, and by a share of the value.
# Two eager passes are often equal, but compiled code rounds in other places.
_NOISES, _SHARE, _COMPILED_SHARE = 4, 0.01, 0.1
# What a graph must leave free for validation, besides the optimiser's two moments.
_SPARE_BYTES = 2**29
# Training and its validation have a stepper each, and one network.
_COMPILED: WeakSet[nn.Module] = WeakSet()


class Stepper:
    """Compiles and captures one kind of call, and runs the others eagerly. What fails or is wrong is given up.

    A call that raises has changed nothing, so it can be made again.

    Args:
        after: a kind of call is sped up once it has come this often.
        gradient: in training, the buffer that the work adds its gradients to.
    """

    def __init__(
        self, network: nn.Module, fast: FastPath, after: int, gradient: Tensor | None = None
    ) -> None:
        self.network, self.fast, self.after, self.gradient = network, fast, after, gradient
        self.device = next(network.parameters()).device
        self.graph: Graph[Outputs] | None = None
        self._seen: Counter[Hashable] = Counter()
        self._main: Hashable = None
        self._made_at = self._hooks_made = 0
        self._is_ready = False

    def __call__(self, work: Work, inputs: Sequence[Tensor], options: Hashable = ()) -> Outputs:
        """`options` is what else decides the work's operations. The next call may write over the outputs."""
        kind = (options, *((tensor.shape, tensor.dtype) for tensor in inputs))
        self._seen[kind] += 1
        # The first kind may have been a rare one, such as an epoch's last batch.
        if self._seen[kind] >= (2 * self._seen[self._main] + WORTH_CAPTURING if self._main else self.after):
            self._main, self.graph, self._is_ready = kind, None, False
        self._watch_for_hooks()
        if kind == self._main and not self._is_ready:
            self._speed_up(work, inputs)
        if kind == self._main and self.graph:
            return self.graph(*inputs)
        with self.undone(on_success=False), self._compiling(kind == self._main):
            return work(*inputs)

    def forget(self) -> None:
        """The work has changed, so it will be captured anew."""
        self._main, self.graph = None, None
        self._seen.clear()

    def give_way(self) -> None:
        """Free the memory that a graph keeps to itself. It is captured again, unless that would happen often."""
        self.graph, self._is_ready = None, False
        if self._seen.total() - self._made_at < WORTH_CAPTURING:
            self.stop_capturing('the GPU has no room for batches of other sizes beside a CUDA graph')

    def stop_capturing(self, reason: str) -> bool:
        if captures := self.fast.replays:
            self.graph, self.fast = None, replace(self.fast, replays=False)
            logger.info(f'The model runs {self.fast.manner}, as {reason}.')
        return captures

    def _watch_for_hooks(self) -> None:
        """Looking at every module would slow each call, so look only when any hook has been made."""
        if self.graph and self._hooks_made != RemovableHandle.next_id:
            self._hooks_made = RemovableHandle.next_id
            if has_hooks(self.network):
                self.fast = replace(self.fast, compiled=False)  # compiled code would skip a new hook too
                self.stop_capturing('it now has hooks, which a CUDA graph would skip')

    def _speed_up(self, work: Work, inputs: Sequence[Tensor]) -> None:
        training = self.gradient is not None
        if self.fast.replays and (reason := uncapturable(self.network, training)):
            self.stop_capturing(reason)
        if self.fast.replays and training:
            prepare_for_replay(self.network)
        while (self.fast.replays or self.fast.compiled) and (fault := self._try(work, inputs)):
            tried = self.fast
            self.fast = replace(tried, compiled=False, replays=tried.replays and tried.compiled)
            logger.warning(
                f'Running the model {tried.manner} {fault}, so it runs {self.fast.manner}. {DOCTOR}'
            )
            release_memory()
        self._is_ready, self._made_at = True, self._seen.total()

    def _try(self, work: Work, inputs: Sequence[Tensor]) -> str | None:
        """Take the path that `fast` names, or say what is wrong with it. An eager pass's error is the model's own."""
        with self._compiling(False):
            eager, again = self._measure(work, inputs), self._measure(work, inputs)
        try:
            graph, found = self._rehearse(work, inputs)
        except Exception as error:  # the errors of CUDA, Triton and the C compiler share no base class
            # The compiler, and the end of a capture, say only that something failed before.
            cause = error.__context__ or error
            if is_out_of_memory(error) or is_out_of_memory(cause):
                raise torch.OutOfMemoryError(first_line(cause)) from error
            return f'failed ({first_line(cause)})'
        share = _COMPILED_SHARE if self.fast.compiled else _SHARE
        for value, first, second in zip(found, eager, again):
            allowed = _NOISES * (second - first).norm() + share * first.norm()
            # Outside a graph, training draws its dropout anew in each pass.
            if (graph or self.gradient is None) and not (value - first).norm() <= allowed:
                return f'gave results {(value - first).norm() / first.norm():.0%} away from the eager ones'
        self.graph = graph
        return None

    def _rehearse(self, work: Work, inputs: Sequence[Tensor]) -> tuple[Graph[Outputs] | None, list[Tensor]]:
        if self.fast.compiled and self.network not in _COMPILED:
            _COMPILED.add(self.network)
            compile_blocks(self.network)
        if not self.fast.replays:
            return None, self._measure(work, inputs)
        spare = 0 if self.gradient is None else 2 * self.gradient.nbytes + _SPARE_BYTES
        with self.undone(), self._compiling():
            held = torch.empty(spare, dtype=torch.uint8, device=self.device)
            graph = Graph(work, inputs, self.device)
            del held
        return graph, self._measure(graph, inputs)

    def _measure(self, work: Work, inputs: Sequence[Tensor]) -> list[Tensor]:
        """The outputs of one pass, and the norm of its gradient."""
        with self.undone():
            if self.gradient is not None:
                self.gradient.zero_()
            values = [*work(*inputs), None if self.gradient is None else self.gradient.norm()]
            return [value.to('cpu', torch.float32, copy=True) for value in values if value is not None]

    def _compiling(self, wanted: bool = True) -> AbstractContextManager[object]:
        """Blocks stay compiled once they are, so every other pass must ask to go round that."""
        goes_round = self.network in _COMPILED and not (wanted and self.fast.compiled)
        return torch.compiler.set_stance('force_eager') if goes_round else nullcontext()

    @contextmanager
    def undone(self, on_success: bool = True) -> Iterator[None]:
        """Put back what training passes change: the gradient, and buffers such as BatchNorm's."""
        changing = [] if self.gradient is None else [self.gradient, *self.network.buffers()]
        saved, undo = [tensor.clone() for tensor in changing], True
        try:
            yield
            undo = on_success
        finally:
            for tensor, before in zip(changing if undo else (), saved):
                tensor.copy_(before)
