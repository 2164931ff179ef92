"""mmengine's Runner, with safe loading, CPU processes and a short log."""

import itertools
import os
from typing import Any

import torch
from mmengine.config import Config
from mmengine.dist import is_distributed
from mmengine.model import BaseTTAModel, MMDistributedDataParallel, is_model_wrapper, revert_sync_batchnorm
from mmengine.runner import BaseLoop, Runner
from mmengine.runner.checkpoint import _load_checkpoint_to_model
from mmseg.registry import RUNNERS
from torch import nn

from mmcos.engine.checkpoints import read_checkpoint
from mmcos.engine.fast import FastPath
from mmcos.engine.pretrained import initialise
from mmcos.errors import config_errors

_RUNS = itertools.count()
_NOISE = (
    'Distributed training is not used',
    'Hooks will be executed',
    'paramwise_options',
    'Image shapes are different',
    'Advance dataloader',
    'Exp name',
    'The prefix is not set',
    '"FileClient" will be',
    '"HardDiskBackend" is',
)


def bare_model(runner: Runner) -> Any:
    """The segmentor, inside any DDP and test-time wrappers."""
    model = runner.model.module if is_model_wrapper(runner.model) else runner.model
    return model.module if isinstance(model, BaseTTAModel) else model


def is_training(runner: Runner) -> bool:
    return isinstance(runner._train_loop, BaseLoop)


@RUNNERS.register_module()
class CosRunner(Runner):
    # These are built only once the run starts.
    build_train_loop = config_errors('train_cfg or train_dataloader')(Runner.build_train_loop)
    build_val_loop = config_errors('validation')(Runner.build_val_loop)
    build_test_loop = config_errors('test_dataloader or test_evaluator')(Runner.build_test_loop)
    build_optim_wrapper = config_errors('optim_wrapper')(Runner.build_optim_wrapper)
    build_param_scheduler = config_errors('param_scheduler')(Runner.build_param_scheduler)
    build_model = config_errors('model')(Runner.build_model)
    register_hooks = config_errors('hooks')(Runner.register_hooks)

    @classmethod
    def from_cfg(cls, cfg: Config) -> Any:
        # Loggers and visualisers are singletons by name, so a second run would write into the first's folder.
        cfg = cfg.copy()
        cfg.experiment_name = f'{cfg.get("experiment_name", "mmcos")}_{next(_RUNS)}'
        if 'visualizer' in cfg:
            cfg.visualizer = {key: value for key, value in cfg.visualizer.items() if key != 'name'}
        return super().from_cfg(cfg)

    def build_logger(self, *args: Any, **kwargs: Any) -> Any:
        logger = super().build_logger(*args, **kwargs)
        # These go to the log file alone.
        logger.handlers[0].addFilter(lambda record: not str(record.msg).startswith(_NOISE))
        return logger

    def _log_env(self, env_cfg: dict[str, Any]) -> None:
        # The stock report starts compilers, and prints the config that is saved beside the log.
        self.logger.info(f'torch {torch.__version__}, {self.world_size} processes, seed {self.seed}')

    def dump_config(self) -> None:
        # In the work folder itself, it could replace the user's config, or the training's with a test's.
        if self.rank == 0:
            self.cfg.dump(os.path.join(self.log_dir, 'config.py'))

    def setup_env(self, env_cfg: dict[str, Any]) -> None:
        if self.launcher == 'pytorch' and not torch.cuda.is_available() and not is_distributed():
            torch.distributed.init_process_group('gloo')
        super().setup_env(env_cfg)

    def wrap_model(self, model_wrapper_cfg: dict[str, Any] | None, model: nn.Module) -> Any:
        # DDP lays out its gradient buckets as the weights are laid out now.
        if self.distributed:
            FastPath.choose(
                self.cfg.get('fast', True), 'cuda' if torch.cuda.is_available() else 'cpu'
            ).lay_out(model)
        if self.distributed and not torch.cuda.is_available() and model_wrapper_cfg is None:
            unused = self.cfg.get('find_unused_parameters', False)
            return MMDistributedDataParallel(
                module=revert_sync_batchnorm(model), broadcast_buffers=False, find_unused_parameters=unused
            )
        return super().wrap_model(model_wrapper_cfg, model)

    def _init_model_weights(self) -> None:
        initialise(bare_model(self))
        if self.distributed:
            for tensor in bare_model(self).state_dict().values():
                shared = tensor.contiguous()
                torch.distributed.broadcast(shared, 0)
                tensor.copy_(shared)

    def load_checkpoint(self, filename: str, map_location: Any = 'cpu', **_: Any) -> dict[str, Any]:
        if '://' in str(filename):
            return super().load_checkpoint(filename, map_location)
        checkpoint = read_checkpoint(os.path.expanduser(filename))
        self.call_hook('after_load_checkpoint', checkpoint=checkpoint)
        model = bare_model(self)
        # What a warm start leaves new is expected, and would otherwise be listed key by key.
        new = {key: value for key, value in model.state_dict().items() if key.startswith('unfolding.')}
        _load_checkpoint_to_model(model, {**new, **checkpoint['state_dict']})
        self._has_loaded = True
        self.logger.info(f'Loaded {filename}')
        return checkpoint
