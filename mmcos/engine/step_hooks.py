"""The two hooks that put our training step and the predictor into any mmengine Runner."""

from functools import partial

import numpy as np
import torch
from mmengine.hooks import Hook
from mmengine.model import BaseModel
from mmengine.optim import AmpOptimWrapper, OptimWrapper
from mmengine.runner import Runner
from mmseg.registry import HOOKS

from mmcos.checkpoints.format import Checkpoint, record_of
from mmcos.datasets.batches import SeededSampler
from mmcos.engine.runner import bare_model, is_training
from mmcos.engine.step import TrainingStep
from mmcos.engine.tuning import inherited, tuning_of
from mmcos.errors import MmcosError
from mmcos.inference import Predictor, StoredDecision
from mmcos.models.serving import predict_samples, serve
from mmcos.nn.fast import FastPath
from mmcos.runs import RunSpec


def _fast_path(runner: Runner, training_steps: int = 0) -> FastPath:
    device = next(runner.model.parameters()).device.type
    return FastPath.choose(runner.cfg.get('fast', True), device, training_steps)


@HOOKS.register_module()
class StepGuardHook(Hook):
    """Trains through `TrainingStep`, which guards the loss, and gives each step a seed of its own."""

    priority = 'VERY_HIGH'

    def before_train(self, runner: Runner) -> None:
        model, wrapper = bare_model(runner), runner.optim_wrapper
        if type(model).train_step is not BaseModel.train_step or not isinstance(wrapper, OptimWrapper):
            raise MmcosError(
                'mmcos trains a model through its `loss`, with one optimiser, and would skip its train_step.'
            )
        fast = _fast_path(runner, runner.max_iters)
        if isinstance(wrapper, AmpOptimWrapper):
            if runner.cfg.get('fast') == 'compile':
                raise MmcosError("fast='compile' has its own mixed precision; use it without --amp.")
            fast = FastPath(fast.device)
        step = runner.model.train_step = TrainingStep(model, wrapper, fast, runner.iter, runner.max_iters)
        for kind in map(type, runner.hooks):
            if kind.__module__.partition('.')[0] not in ('mmcos', 'mmengine', 'mmseg'):
                step.stepper.stop_capturing(
                    f'{kind.__name__} may change it, which a CUDA graph would not see'
                )
        # Resuming restores the seed only after the sampler is built.
        if isinstance(sampler := runner.train_dataloader.sampler, SeededSampler):
            sampler.seed = runner.seed

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: object = None) -> None:
        # Dropout then depends on the step alone, and a resumed run needs no saved random state.
        torch.manual_seed(
            int(np.random.SeedSequence([runner.seed, runner.iter, runner.rank]).generate_state(1)[0])
        )


@HOOKS.register_module()
class FastPathHook(Hook):
    """Validates and tests through the predictor, as the config's top-level `fast` says."""

    priority = 'HIGH'

    def __init__(self) -> None:
        self.decision: StoredDecision | None = None

    def after_load_checkpoint(self, runner: Runner, checkpoint: Checkpoint) -> None:
        if not is_training(runner):
            self.decision = record_of(checkpoint).get('decision')
        else:
            tuning = tuning_of(bare_model(runner), checkpoint, runner._resume)
            self.decision = inherited(tuning, bool(RunSpec.of(runner.cfg.get('val_dataloader')).tile))

    def before_val(self, runner: Runner) -> None:
        self._install(runner, 'val')

    def before_test(self, runner: Runner) -> None:
        self._install(runner, 'test')

    def _install(self, runner: Runner, split: str) -> None:
        model = bare_model(runner)
        if model.num_classes > 2 or f'{split}_step' in vars(model):
            return
        frozen = not is_training(runner) and not runner.cfg.get('custom_hooks')  # a hook may swap the weights
        fast, bits = _fast_path(runner), RunSpec.of(runner.cfg.get(f'{split}_dataloader')).bits
        backend = serve(model, [], fast, frozen, self.decision, bits)
        # The loader has resized the images, and marked those that are to be tiled.
        step = partial(
            predict_samples,
            Predictor(backend),
            stages=split == 'test' and model.test_cfg.get('stages', False),
        )
        setattr(model, f'{split}_step', step)
