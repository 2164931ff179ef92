from typing import Any

from mmengine.hooks import Hook
from mmengine.optim import AmpOptimWrapper
from mmengine.runner import Runner
from mmseg.registry import HOOKS

from mmcos.engine.fast import FastPath
from mmcos.engine.runner import bare_model, is_training


@HOOKS.register_module()
class FastPathHook(Hook):
    """Applies the config's top-level `fast`, once the weights are loaded."""

    priority = 'HIGH'
    applied = False

    def before_train(self, runner: Runner) -> None:
        # A user's own mixed precision has its own type and loss scale.
        if not isinstance(runner.optim_wrapper, AmpOptimWrapper):
            self._apply(runner, frozen=False)

    def before_test(self, runner: Runner) -> None:
        self._apply(runner, frozen=not is_training(runner) and not runner.cfg.get('custom_hooks'))

    def _apply(self, runner: Runner, frozen: bool) -> None:
        if not self.applied:
            model: Any = bare_model(runner)
            FastPath.choose(runner.cfg.get('fast', True), next(model.parameters()).device.type).apply(
                model, frozen
            )
            self.applied = True
