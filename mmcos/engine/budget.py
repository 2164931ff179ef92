"""Fitting a run's length to a number of minutes on this machine."""

import time
from collections.abc import Callable
from contextlib import suppress
from statistics import median
from tempfile import TemporaryDirectory

import torch
from mmengine.config import Config
from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmcos.checkpoints.format import read_checkpoint, record_of
from mmcos.checkpoints.record import stored_setting
from mmcos.engine.checkpoint_hook import SafeCheckpointHook
from mmcos.engine.progress_hook import ProgressHook
from mmcos.errors import MmcosError
from mmcos.log import logger
from mmcos.nn.devices import release_memory
from mmcos.nn.fast import COMPILE_FROM_STEPS

# The first steps are slow, so a trial times the later half of these, or of as many as fit its seconds.
_TRIAL_STEPS, _TRIAL_SECONDS = (4, 40), 8
_VALIDATIONS, _VALIDATING_SHARE = 4, 0.15  # at most
_SAVING_SHARE, _SAVES = 0.03, 20
_FEWEST_STEPS = 10


class _Timed(Exception):
    pass


class _Stopwatch(Hook):
    """Ends its run as soon as it knows how long a step and a validation take."""

    def __init__(self) -> None:
        self.began, self.ends = time.monotonic(), list[float]()
        self.setup = self.step = self.validation = 0.0

    def after_train_iter(self, runner: Runner, **_: object) -> None:
        self.ends.append(time.monotonic())
        fewest, most = _TRIAL_STEPS
        if len(self.ends) < (fewest if self.ends[-1] - self.ends[0] > _TRIAL_SECONDS else most):
            return
        later = self.ends[len(self.ends) // 2 - 1 :]
        self.setup, self.step = self.ends[0] - self.began, median(b - a for a, b in zip(later, later[1:]))
        if runner.val_loop is not None:
            runner.call_hook('before_val')
            runner.model.eval()
            began = time.monotonic()
            with torch.no_grad():
                batch = next(iter(runner.val_dataloader))
                runner.val_evaluator.process(runner.model.val_step(batch), batch)
            self.validation = (time.monotonic() - began) * len(runner.val_dataloader)
        raise _Timed


def check_minutes(cfg: Config) -> None:
    if not 0 < cfg.minutes < float('inf'):
        raise MmcosError(f'--minutes is a number above 0, not {cfg.minutes}.')
    if 'max_iters' not in cfg.train_cfg:
        raise MmcosError('--minutes needs a recipe that counts steps, and this config counts epochs.')
    if cfg.get('launcher', 'none') != 'none':
        raise MmcosError('--minutes times one process. With several, set train_cfg.max_iters.')


def keep_schedule(cfg: Config) -> None:
    """A resumed run has the length that it began with, if a budget chose that or is asked for now."""
    record = record_of(read_checkpoint(cfg.load_from, whole=False))
    if (minutes := stored_setting(record).get('minutes')) or cfg.get('minutes'):
        cfg.minutes = minutes
        if 'train_cfg.max_iters' not in cfg.get('asked', ()):
            cfg.train_cfg = stored_setting(record, 'train_cfg')
            logger.info(f'The run keeps the {cfg.train_cfg.max_iters:,} steps that it began with.')


def fit_schedule(cfg: Config, began: float, build: Callable[[Config], Runner]) -> None:
    """Set the steps that end `cfg.minutes` after the monotonic time `began`, by a trial that leaves nothing."""
    watch = _trial(cfg.copy(), build)
    release_memory()
    left = (60 * cfg.minutes - (time.monotonic() - began) - watch.setup) * (1 - _SAVING_SHARE)
    validations = min(max(int(_VALIDATING_SHARE * left / (watch.validation or 1)), 1), _VALIDATIONS)
    left -= (validations + bool(cfg.get('load_from'))) * watch.validation
    interval = int(left / watch.step / validations)
    if (steps := interval * validations) < _FEWEST_STEPS:
        raise MmcosError(
            f'{cfg.minutes:g} minutes leave no time to train, as a step takes {watch.step:.1f} s here and a '
            f'validation {watch.validation:.0f} s. Give it more minutes, or a smaller model or --size.'
        )
    cfg.train_cfg.update(max_iters=steps, val_interval=interval)
    cfg.merge_from_dict({'default_hooks.checkpoint.interval': max(steps // _SAVES, _FEWEST_STEPS)})
    logger.info(f'A step takes {watch.step:.2f} s here, so {cfg.minutes:g} minutes allow {steps:,} steps.')


def _trial(cfg: Config, build: Callable[[Config], Runner]) -> _Stopwatch:
    with TemporaryDirectory(prefix='mmcos-trial-', ignore_cleanup_errors=True) as cfg.work_dir:
        cfg.train_cfg.update(max_iters=COMPILE_FROM_STEPS - 1, val_interval=COMPILE_FROM_STEPS)
        watch, runner = _Stopwatch(), build(cfg)
        runner.hooks[:] = [
            one for one in runner.hooks if not isinstance(one, SafeCheckpointHook | ProgressHook)
        ]
        runner.register_hook(watch)
        with suppress(_Timed):
            runner.train()
        runner.visualizer.close()
    return watch
