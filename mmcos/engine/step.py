"""One training step: precision, capture, accumulation, the exchange between processes, and the guard."""

import gc
import math
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

import torch
from mmengine.optim import OptimWrapper
from mmseg.models import BaseSegmentor
from torch import Tensor

from mmcos.engine.gradients import Gradients
from mmcos.engine.memory import has_room
from mmcos.errors import MmcosError
from mmcos.log import logger
from mmcos.models.data_preprocessor import to_images
from mmcos.models.decode_heads.supervision import check_losses
from mmcos.models.samples import targets_of
from mmcos.models.segmentors import NUN, on_tensors
from mmcos.models.segmentors.base import Samples
from mmcos.nn.capturable import prepare_for_replay, uncapturable
from mmcos.nn.fast import FastPath
from mmcos.nn.graphs import Graph, shapes_of
from mmcos.nn.interface import begin_step, to_unit

# Capturing takes some seconds, so a short job captures nothing.
CAPTURE_FROM_STEPS = 50
_Batch = tuple[Tensor, Tensor, Tensor]  # images, labels and clean images


class _Report(NamedTuple):
    step: int
    files: list[str]
    names: list[str]
    values: Tensor  # on its way to the host
    arrived: torch.cuda.Event | None


class TrainingStep:
    """Stands in for a model's `train_step`. The optimiser stays outside any graph, so schedulers work as ever.

    Batches of the first one's shape are replayed or compiled, and any other runs eagerly.
    """

    def __init__(
        self, network: BaseSegmentor, wrapper: OptimWrapper, fast: FastPath, done: int, total: int
    ) -> None:
        check_losses(network)
        fast.prepare_training(network)
        self.network, self.model, self.wrapper, self.fast = network, on_tensors(network), wrapper, fast
        self.done, self.total, self.accumulated = done, total, wrapper._accumulative_counts
        self.gradients = Gradients(network)
        self.device = self.gradients.flat.device
        self.scaler = getattr(wrapper, 'loss_scaler', None)  # of --amp
        wrapper.clip_func = self.gradients.clip
        _match_layout(wrapper.optimizer)
        # Reading a loss waits for its step. A step behind, the host never waits for what it has just queued.
        self.lag = int(fast.replays)
        self._reports: deque[_Report] = deque()
        self._main_shapes: list[tuple[torch.Size, torch.dtype]] | None = None
        self._graph: Graph[Tensor] | None = None
        self._replays = self._has_room = False
        self._captured_at = 0
        self._names: list[str] = []

    def __call__(self, data: dict, optim_wrapper: object = None) -> dict[str, float]:
        batch, samples = self._tensors(data)
        begin_step(self.network, self.done / self.total)
        if self._main_shapes is None:
            self._prepare(batch)
        is_main = shapes_of(batch) == self._main_shapes
        self._keep_activations(is_main and self._has_room)
        if is_main and self._replays:
            values = (self._graph or self._capture(batch))(batch)
        elif is_main:
            values = self._forward_backward(*batch, samples)
        else:
            values = self._run_other_shape(batch, samples)
        self.done += 1
        self._queue_report(values, [str(sample.get('img_path')) for sample in data['data_samples']])
        if self.done % self.accumulated == 0 or self.done == self.total:
            self._update()
        report = self._reports.popleft() if len(self._reports) > self.lag else self._reports[0]
        return _checked(report)

    def catch_up(self) -> None:
        """Check every step so far. Nothing may be saved before this."""
        for report in self._reports:
            _checked(report)

    def _tensors(self, data: dict) -> tuple[_Batch, Samples]:
        if 'images' in data:
            return (data['images'], data['labels'], data['clean']), None
        prepared = self.network.data_preprocessor(data, True)
        images, samples = (
            to_images(self.network.data_preprocessor, prepared['inputs']),
            prepared['data_samples'],
        )
        return (images, *targets_of(images, samples)), samples

    def _forward(
        self, images: Tensor, labels: Tensor, clean: Tensor, samples: Samples = None
    ) -> dict[str, Tensor]:
        images, labels, clean = (part.to(self.device, non_blocking=True) for part in (images, labels, clean))
        with self.fast.precision(), self.wrapper.optim_context(self.network):
            images = self.fast.lay_out_images(to_unit(images))
            losses = self.model.losses(images, labels.long(), to_unit(clean), samples)
        return self.network.parse_losses(losses)[1]

    def _forward_backward(
        self, images: Tensor, labels: Tensor, clean: Tensor, samples: Samples = None
    ) -> Tensor:
        losses = self._forward(images, labels, clean, samples)
        share = losses['loss'] / self.accumulated
        if self._replays:
            self.gradients.add(share)
        else:  # mmseg's `with_cp` allows no other way
            (share if self.scaler is None else self.scaler.scale(share)).backward()
        self._names = list(losses)
        return torch.stack([value.detach().float() for value in losses.values()])

    def _update(self) -> None:
        if short := self.done % self.accumulated:  # the run's last update has fewer steps
            self.gradients.flat.mul_(self.accumulated / short)
        self.gradients.average_over_processes()
        self.wrapper.step()
        self.gradients.flat.zero_()

    def _prepare(self, batch: _Batch) -> None:
        self._main_shapes = shapes_of(batch)
        self._replays = self.fast.replays and (
            self.fast.compiled or self.total - self.done >= CAPTURE_FROM_STEPS
        )
        if self._replays and (part := uncapturable(self.network, training=True)):
            logger.info(f'{part} is not known to be safe in a CUDA graph, so training runs eagerly.')
            self._replays = False
        with self._rehearsal():
            if self._replays:
                prepare_for_replay(self.network)
            if self._keep_activations(True):
                self._has_room = has_room(self._forward, batch, self.device)
                self._keep_activations(self._has_room)
            if self._replays and self.fast.compiled:
                self._forward(
                    *batch
                )  # parts make their noise and tables now, or they would be compiled twice
        self.fast.compile(self.network)

    def _capture(self, batch: _Batch) -> Graph[Tensor]:
        with self._rehearsal():
            self._graph, self._captured_at = Graph(self._forward_backward, batch, self.device), self.done
        return self._graph

    @contextmanager
    def _rehearsal(self) -> Iterator[None]:
        """Warming up runs real steps, so put back what they change."""
        saved = [(tensor, tensor.clone()) for tensor in (*self.network.buffers(), self.gradients.flat)]
        yield
        for tensor, before in saved:
            tensor.copy_(before)

    def _run_other_shape(self, batch: _Batch, samples: Samples) -> Tensor:
        with self.fast.uncompiled():
            with suppress(*[torch.OutOfMemoryError] if self._graph else []):
                return self._forward_backward(*batch, samples)
            # The graph keeps its memory to itself. It is captured again, unless that would happen all the time.
            self._graph, self._replays = None, self.done - self._captured_at >= CAPTURE_FROM_STEPS
            if not self._replays:
                logger.info(
                    'The GPU has no room for batches of other sizes beside a CUDA graph, so training runs eagerly.'
                )
            gc.collect()
            torch.cuda.empty_cache()
            return self._forward_backward(*batch, samples)

    def _keep_activations(self, keep: bool) -> bool:
        """Returns whether the model leaves that choice to the step."""
        if not (isinstance(self.network, NUN) and self.network.unfolding.settings.recompute == 'auto'):
            return False
        self.network.unfolding.recompute = not keep
        return True

    def _queue_report(self, values: Tensor, files: list[str]) -> None:
        arrived = torch.cuda.Event() if values.is_cuda else None
        values = values.to('cpu', non_blocking=values.is_cuda, copy=True)
        if arrived is not None:
            arrived.record()
        self._reports.append(_Report(self.done, files, self._names, values, arrived))


def _checked(report: _Report) -> dict[str, float]:
    if report.arrived is not None:
        report.arrived.synchronize()
    values = dict(zip(report.names, report.values.tolist()))
    if not math.isfinite(values['loss']):
        raise MmcosError(
            f'The loss is {values["loss"]} at step {report.step}, which was not saved. '
            f'Its files: {", ".join(report.files)}'
        )
    return values


def _match_layout(optimiser: torch.optim.Optimizer) -> None:
    """Fused optimisers pair values by position in memory, and a run may resume with another `fast`."""
    for parameter, state in optimiser.state.items():
        for name, value in state.items():
            if isinstance(value, Tensor) and value.ndim > 1 and value.shape == parameter.shape:
                state[name] = torch.empty_like(parameter, dtype=value.dtype).copy_(value)
