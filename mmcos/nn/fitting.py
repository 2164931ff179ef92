"""Fitting a batch into the device's memory: by recomputing activations, and then by splitting it."""

import math
from collections.abc import Callable, Sequence
from typing import TypeVar, cast
from weakref import WeakSet

import torch
from torch import Tensor, nn

from mmcos.errors import MmcosError
from mmcos.log import logger
from mmcos.nn.devices import DOCTOR, is_out_of_memory, release_memory
from mmcos.nn.interface import Recomputing, outermost
from mmcos.nn.stepping import Stepper

Result = TypeVar('Result')
# A step's peak is more than what it keeps for the backward pass, and validation needs room too.
_HEADROOM = 1.6


class Fitter:
    """Learns from running out of memory. A process of a distributed run does so alone, and skips no step."""

    def __init__(self, stepper: Stepper) -> None:
        self.stepper, self.training = stepper, stepper.gradient is not None
        self.at_once: int | None = None  # images, once a whole batch has been too much
        found = outermost(stepper.network, lambda module: isinstance(module, Recomputing))
        self._recomputing = cast(list[Recomputing], list(found)) if self.training else []

    def in_parts(self, run: Callable[[slice], Result], count: int) -> list[Result]:
        """`run`, which calls the stepper, on each of as few even parts of `count` images as fit."""
        results, start, before = [], 0, self.at_once
        while left := count - start:
            size = math.ceil(left / math.ceil(left / (self.at_once or left)))
            try:
                results.append(run(slice(start, start + size)))
                start += size
                continue
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
            self._make_room(size, count)  # only here has the error let go of its pass's tensors
        if self.at_once != before:
            self._announce(count)
        return results

    def judge_room(self, forward: Callable[..., object], batch: Sequence[Tensor]) -> None:
        """Decide for the modules that leave it open, from what one image and two would keep."""
        undecided = [module for module in self._recomputing if module.recompute_if_tight]
        if not undecided or not (free := free_bytes(self.stepper.device)):
            return
        _recompute(undecided, False)
        one = two = math.inf
        try:
            with self.stepper.undone():
                one, two = (kept_bytes(forward, [part[:count] for part in batch]) for count in (1, 2))
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
        _recompute(undecided, not _HEADROOM * (one + (two - one) * (len(batch[0]) - 1)) < free)

    def _make_room(self, size: int, count: int) -> None:
        if self.training and shares_statistics(self.stepper.network):
            raise MmcosError(
                f'The GPU has no room for {count} images, and with SyncBN one process cannot split its batch. '
                'Lower train_dataloader.batch_size; total_batch_size keeps the total.'
            )
        if not all(module.recompute for module in self._recomputing):
            _recompute(self._recomputing, True)
            if self.stepper.graph is None:  # a graph stays as it is, and only batches of other sizes pay
                logger.info('The GPU has no room to keep the activations, so they are computed twice.')
        elif self.stepper.graph:
            self.stepper.give_way()
        elif size > 1:
            # Equal parts share one graph, so a divisor is taken unless it is very small.
            divisor = max(part for part in range(1, size) if count % part == 0)
            self.at_once = divisor if 3 * divisor >= size else math.ceil(size / 2)
            self.stepper.forget()
        elif not self.stepper.stop_capturing('the GPU has no room for a CUDA graph'):
            smaller = 'a smaller --size or backbone' if self.training else 'a smaller model'
            raise MmcosError(
                f'The GPU has no room for even one image. Close what else uses it, or take {smaller}, '
                f'or --device cpu. {DOCTOR}'
            )
        release_memory()

    def _announce(self, count: int) -> None:
        news = f'The GPU has no room for {count} images at once, so it takes {self.at_once} at a time.'
        if self.training:
            news += ' Each update still sees the whole batch, though any BatchNorm sees only a part.'
        logger.info(news)


def _recompute(modules: list[Recomputing], recompute: bool) -> None:
    for module in modules:
        module.recompute = recompute


def shares_statistics(network: nn.Module) -> bool:
    """Then all processes meet inside each pass, and none may make a pass more than the others."""
    return any(isinstance(module, nn.SyncBatchNorm) and module.training for module in network.modules())


def free_bytes(device: torch.device) -> int:
    return torch.cuda.mem_get_info(device)[0] if device.type == 'cuda' else 0


def kept_bytes(forward: Callable[..., object], batch: Sequence[Tensor]) -> int:
    """What a pass would keep for its backward pass. It is counted and let go, so the pass needs little room."""
    counted: WeakSet[torch.UntypedStorage] = WeakSet()
    sizes = []

    def count(tensor: Tensor) -> None:
        if (storage := tensor.untyped_storage()) not in counted:
            counted.add(storage)
            sizes.append(storage.nbytes())

    with torch.autograd.graph.saved_tensors_hooks(count, lambda _: torch.empty(0)):
        forward(*batch)
    return sum(sizes)
