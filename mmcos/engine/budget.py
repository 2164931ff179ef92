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
        self.began = self.ended = time.monotonic()
        self.waits, self.works = list[float](), list[float]()
        self.setup = self.step = self.validation = 0.0

    def before_train_iter(self, runner: Runner, **_: object) -> None:
        self.waits.append(time.monotonic() - self.ended)

    def after_train_iter(self, runner: Runner, **_: object) -> None:
        self.works.append((now := time.monotonic()) - self.ended - self.waits[-1])
        self.ended, self.setup = now, self.setup or now - self.began
        fewest, most = _TRIAL_STEPS
        if (count := len(self.works)) < (fewest if now - self.began - self.setup > _TRIAL_SECONDS else most):
            return
        # Where a photo gives several tiles, the first steps decode for the following ones too.
        tiles = getattr(runner.train_dataloader.dataset, 'tiles_at_once', 1)
        waits = self.waits[count // 2 :] if tiles == 1 else self.waits[1:fewest]
        self.step = median(self.works[count // 2 :]) + median(waits) / tiles
        if runner.val_loop is not None:
            runner.call_hook('before_val')
            runner.model.eval()
            batch, began = next(iter(runner.val_dataloader)), time.monotonic()
            with torch.no_grad():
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
            stored = stored_setting(record, 'train_cfg')
            cfg.train_cfg.update(
                {key: int(stored[key]) for key in ('max_iters', 'val_interval') if key in stored}
            )
            logger.info(f'The run keeps the {cfg.train_cfg.max_iters:,} steps that it began with.')


def fit_schedule(cfg: Config, began: float, build: Callable[[Config], Runner]) -> None:
    """Set the steps that end `cfg.minutes` after the monotonic time `began`, by a trial that leaves nothing."""
    if cfg.get('fast', True) is True:
        cfg.fast = 'no-compile'  # compiling would take minutes that the trial does not see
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
