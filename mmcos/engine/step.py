"""One training step: precision, accumulation, the exchange between processes, and the guard on the loss."""

import math
from collections import deque
from dataclasses import replace
from functools import partial
from typing import NamedTuple, cast

import torch
from mmengine.optim import AmpOptimWrapper, OptimWrapper
from mmseg.models import BaseSegmentor
from torch import Tensor

from mmcos.engine.gradients import Gradients
from mmcos.errors import MmcosError
from mmcos.models.data_preprocessor import to_images
from mmcos.models.samples import targets_of
from mmcos.models.segmentors import on_tensors
from mmcos.models.segmentors.base import Samples
from mmcos.models.supervision import check_losses
from mmcos.nn.fast import FastPath
from mmcos.nn.fitting import Fitter, shares_statistics
from mmcos.nn.interface import begin_step, to_unit
from mmcos.nn.stepping import WORTH_CAPTURING, Stepper

_Batch = tuple[Tensor, Tensor, Tensor]  # images, labels and clean images


class _Report(NamedTuple):
    step: int
    files: list[str]
    names: list[str]
    values: Tensor  # on its way to the host
    arrived: torch.cuda.Event | None


class TrainingStep:
    """Stands in for a model's `train_step`. The optimiser stays outside any graph, so schedulers work as ever."""

    def __init__(
        self, network: BaseSegmentor, wrapper: OptimWrapper, fast: FastPath, done: int, total: int
    ) -> None:
        check_losses(network)
        fast.prepare_training(network)
        self.network, self.model, self.wrapper = network, on_tensors(network), wrapper
        self.done, self.total, self.accumulated = done, total, wrapper._accumulative_counts
        self.gradients = Gradients(network)
        self.device = self.gradients.flat.device
        self.scaler = wrapper.loss_scaler if isinstance(wrapper, AmpOptimWrapper) else None
        wrapper.clip_func = self.gradients.clip
        _match_layout(wrapper.optimizer)
        if shares_statistics(network):  # a process that stepped down alone would repeat a pass
            fast = replace(fast, compiled=False)
        if total - done < WORTH_CAPTURING and not fast.compiled:
            fast = replace(fast, replays=False)
        self.stepper = Stepper(network, fast, after=1, gradient=self.gradients.flat)
        self.fitter = Fitter(self.stepper)
        # Reading a loss waits for its step. A step behind, the host never waits for what it has just queued.
        self.lag = int(fast.replays)
        self._reports: deque[_Report] = deque()
        self._names: list[str] = []

    def __call__(self, data: dict, optim_wrapper: object = None) -> dict[str, float]:
        batch, samples = self._tensors(data)
        begin_step(self.network, self.done / self.total)
        if not self._names:  # the first step
            self.fitter.judge_room(self._forward, batch)
        values = torch.stack(self.fitter.in_parts(partial(self._learn, batch, samples), len(batch[0]))).sum(0)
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

    def _learn(self, batch: _Batch, samples: Samples, part: slice) -> Tensor:
        """Add the gradient of a part of the batch, by its share of the images. Returns that share of its losses."""
        if part.start:  # or the parts would share their dropout
            begin_step(self.network, self.done / self.total)
        share = (part.stop - part.start) / len(batch[0])
        # A tensor, which a graph reads anew. It is made on the device, as a copy there would wait for it.
        weight = torch.full((), share / self.accumulated, device=self.device)
        work = partial(self._forward_backward, samples=samples and samples[part])
        return share * cast(Tensor, self.stepper(work, [*(tensor[part] for tensor in batch), weight])[0])

    def _forward(
        self, images: Tensor, labels: Tensor, clean: Tensor, samples: Samples = None
    ) -> dict[str, Tensor]:
        images, labels, clean = (part.to(self.device, non_blocking=True) for part in (images, labels, clean))
        with self.stepper.fast.precision(), self.wrapper.optim_context(self.network):
            images = self.stepper.fast.lay_out_images(to_unit(images))
            losses = self.model.losses(images, labels.long(), to_unit(clean), samples)
        return self.network.parse_losses(losses)[1]

    def _forward_backward(
        self, images: Tensor, labels: Tensor, clean: Tensor, weight: Tensor, samples: Samples = None
    ) -> list[Tensor]:
        losses = self._forward(images, labels, clean, samples)
        loss = weight * losses['loss']
        if self.stepper.fast.replays:
            self.gradients.add(loss)
        else:  # mmseg's `with_cp` allows no other way
            (loss if self.scaler is None else self.scaler.scale(loss)).backward()
        self._names = list(losses)
        return [torch.stack([value.detach().float() for value in losses.values()])]

    def _update(self) -> None:
        if short := self.done % self.accumulated:  # the run's last update has fewer steps
            self.gradients.flat.mul_(self.accumulated / short)
        self.gradients.average_over_processes()
        self.wrapper.step()
        self.gradients.flat.zero_()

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
