"""What every training step needs: its own seed, and a finite loss."""

import math
from typing import Any

import numpy as np
import torch
from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmseg.registry import HOOKS

from mmcos.datasets.sampler import SeededSampler
from mmcos.errors import MmcosError


@HOOKS.register_module()
class StepGuardHook(Hook):
    priority = 'VERY_HIGH'

    def before_train(self, runner: Runner) -> None:
        # Resuming restores the seed only after the sampler is built.
        if isinstance(sampler := runner.train_dataloader.sampler, SeededSampler):
            sampler.seed = runner.seed

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None) -> None:
        # Dropout then depends on the step alone, and a resumed run needs no saved random state.
        torch.manual_seed(
            int(np.random.SeedSequence([runner.seed, runner.iter, runner.rank]).generate_state(1)[0])
        )

    def after_train_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        if not math.isfinite(loss := outputs['loss'].item()):
            files = ', '.join(str(sample.get('img_path')) for sample in data_batch['data_samples'])
            raise MmcosError(
                f'The loss is {loss} at step {runner.iter + 1}, which was not saved. Its files: {files}'
            )
