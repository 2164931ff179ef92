from functools import partial
from typing import Any

import torch
from mmengine.hooks import Hook
from mmengine.optim import AmpOptimWrapper
from mmengine.runner import Runner
from mmseg.registry import HOOKS

from mmcos.engine.fast import FastPath
from mmcos.engine.runner import bare_model, is_training
from mmcos.errors import MmcosError


@HOOKS.register_module()
class FastPathHook(Hook):
    """Applies the config's top-level `fast`, once the weights are loaded."""

    priority = 'HIGH'
    applied = False

    def before_train(self, runner: Runner) -> None:
        wrapper, fast = runner.optim_wrapper, self._choose(runner)
        if not isinstance(wrapper, AmpOptimWrapper):
            self._apply(runner, frozen=False)
        elif fast.compiled:
            raise MmcosError("fast='compile' has its own mixed precision; use it without --amp.")
        _match_layout(wrapper.optimizer)
        if fast.compiled:
            # A gradient made inside a CUDA graph is overwritten by the next step, before it is accumulated.
            for parameter in runner.model.parameters():
                if parameter.requires_grad and parameter.grad is None:
                    parameter.grad = torch.zeros_like(parameter)
            wrapper.zero_grad = partial(wrapper.zero_grad, set_to_none=False)

    def before_test(self, runner: Runner) -> None:
        self._apply(runner, frozen=not is_training(runner) and not runner.cfg.get('custom_hooks'))

    def _choose(self, runner: Runner) -> FastPath:
        return FastPath.choose(runner.cfg.get('fast', True), next(runner.model.parameters()).device.type)

    def _apply(self, runner: Runner, frozen: bool) -> None:
        if not self.applied:
            self._choose(runner).apply(bare_model(runner), frozen)
            self.applied = True


def _match_layout(optimiser: Any) -> None:
    """Fused optimisers pair values by position in memory, and a run may resume with another `fast`."""
    for parameter, state in optimiser.state.items():
        for name, value in state.items():
            if isinstance(value, torch.Tensor) and value.ndim > 1 and value.shape == parameter.shape:
                state[name] = torch.empty_like(parameter, dtype=value.dtype).copy_(value)
