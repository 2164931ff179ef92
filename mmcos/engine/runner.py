"""mmengine's Runner, with safe loading, a choice of device, processes without DDP, and a quiet console."""

import itertools
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import cast

import mmengine.device.utils
import torch
from mmengine import dist
from mmengine.config import Config, ConfigDict
from mmengine.model import BaseTTAModel, convert_sync_batchnorm, is_model_wrapper, revert_sync_batchnorm
from mmengine.runner import BaseLoop, CheckpointLoader, Runner
from mmseg.models import BaseSegmentor
from mmseg.registry import RUNNERS
from torch import Tensor, nn
from torch.utils.data import DataLoader

from mmcos.checkpoints.fit import initialise, load_weights
from mmcos.checkpoints.format import Checkpoint, read_checkpoint
from mmcos.datasets.batches import stacked_collate
from mmcos.engine.loop import parcelled
from mmcos.errors import MmcosError, config_errors, first_line
from mmcos.models import Segmentor, on_tensors
from mmcos.models.data_preprocessor import only_normalises
from mmcos.nn.devices import choose_device, device_errors

_RUNS = itertools.count()
# Warnings of mmengine's that ask nothing of a user.
_NOISE = (
    *('Advance dataloader', 'The prefix is not set', '"FileClient" will be', '"HardDiskBackend" is'),
    *('is skipped since its requires_grad', 'Resumed iteration number', 'Gradient accumulative may'),
    *('No pre-trained weights', 'init_weights of'),
)


def bare_model(runner: Runner) -> BaseSegmentor:
    """The segmentor, inside any DDP and test-time wrappers."""
    model = runner.model.module if is_model_wrapper(runner.model) else runner.model
    return model.module if isinstance(model, BaseTTAModel) else model


def is_training(runner: Runner) -> bool:
    return isinstance(runner._train_loop, BaseLoop)


@contextmanager
def _machine_errors() -> Iterator[None]:
    try:
        with device_errors():
            yield
    except RuntimeError as error:
        if not str(error).startswith('DataLoader worker'):
            raise
        raise MmcosError(
            f'{first_line(error).rstrip(". ")}. The usual cause is too little memory: '
            "lower the loaders' num_workers, as in --cfg-options train_dataloader.num_workers=0."
        ) from error


@RUNNERS.register_module()
class CosRunner(Runner):
    # These are built only once the run starts.
    build_val_loop = config_errors('validation')(Runner.build_val_loop)
    build_test_loop = config_errors('test_dataloader or test_evaluator')(Runner.build_test_loop)
    build_optim_wrapper = config_errors('optim_wrapper')(Runner.build_optim_wrapper)
    build_param_scheduler = config_errors('param_scheduler')(Runner.build_param_scheduler)
    build_model = config_errors('model')(Runner.build_model)
    register_hooks = config_errors('hooks')(Runner.register_hooks)
    train, val, test = map(_machine_errors(), (Runner.train, Runner.val, Runner.test))

    @classmethod
    def from_cfg(cls, cfg: Config) -> 'CosRunner':
        # Loggers and visualisers are singletons by name, so a second run would write into the first's folder.
        cfg = cfg.copy()
        cfg.experiment_name = f'{cfg.get("experiment_name", "mmcos")}_{next(_RUNS)}'
        if 'visualizer' in cfg:
            cfg.visualizer = {key: value for key, value in cfg.visualizer.items() if key != 'name'}
        return super().from_cfg(cfg)

    def setup_env(self, env_cfg: ConfigDict) -> None:
        self.device = choose_device(self.cfg.get('device'))
        mmengine.device.utils.DEVICE = self.device.type  # left to itself, it picks Apple's mps
        if self.device.type == 'cuda' and self.device.index is not None:
            if self.distributed and self.cfg.get('device') not in (None, 'cuda'):
                raise MmcosError(
                    'Each process takes its own GPU; choose them with CUDA_VISIBLE_DEVICES, not --device.'
                )
            torch.cuda.set_device(self.device)
        if self.launcher == 'pytorch' and self.device.type != 'cuda' and not dist.is_distributed():
            torch.distributed.init_process_group('gloo')
        start_method = dict(mp_start_method='fork' if sys.platform == 'linux' else 'spawn')
        super().setup_env({**env_cfg, 'mp_cfg': {**start_method, **env_cfg.get('mp_cfg', {})}})
        names = [self._new_dated_folder() if self.rank == 0 else '']
        dist.broadcast_object_list(names)
        self._timestamp: str = names[0]

    def _new_dated_folder(self) -> str:
        """Two runs may start within one second."""
        for number in itertools.count(1):
            name = self._timestamp + (f'_{number}' if number > 1 else '')
            with suppress(FileExistsError):
                Path(self.work_dir, name).mkdir()
                break
        return name

    def build_logger(self, *args: object, **kwargs: object) -> logging.Logger:
        logger = super().build_logger(*args, **kwargs)
        if not os.environ.get('MMCOS_DEBUG'):  # the log file keeps every line
            console = logger.handlers[0]
            console.setLevel(max(console.level, logging.WARNING))
            console.addFilter(lambda record: not any(words in str(record.msg) for words in _NOISE))
        return logger

    def _log_env(self, env_cfg: ConfigDict) -> None:
        # The stock report starts compilers, and prints the config that is saved beside the log.
        self.logger.info(f'torch {torch.__version__}, {self.world_size} processes, seed {self.seed}')

    def dump_config(self) -> None:
        # In the work folder itself, it could replace the user's config, or the training's with a test's.
        if self.rank == 0:
            self.cfg.dump(os.path.join(self.log_dir, 'config.py'))

    @device_errors()
    def wrap_model(self, model_wrapper_cfg: ConfigDict | None, model: nn.Module) -> nn.Module:
        """The training step exchanges the gradients itself, so several processes need no DDP."""
        model = model.to(self.device)
        if self.world_size == 1 or self.device.type != 'cuda':
            return revert_sync_batchnorm(model)
        return convert_sync_batchnorm(model, self.cfg.sync_bn) if self.cfg.get('sync_bn') else model

    @staticmethod
    def build_dataloader(dataloader: DataLoader | dict, *args: object, **kwargs: object) -> DataLoader:
        loader = Runner.build_dataloader(dataloader, *args, **kwargs)
        if loader is not dataloader and loader.num_workers:
            loader.collate_fn = partial(parcelled, loader.collate_fn)
        return loader

    @config_errors('train_cfg or train_dataloader')
    def build_train_loop(self, loop: BaseLoop | ConfigDict) -> BaseLoop:
        model = on_tensors(self.model)
        if (
            isinstance(model, Segmentor)
            and not model.needs_samples
            and only_normalises(model.data_preprocessor)
        ):
            defaults = dict(collate_fn=stacked_collate, pin_memory=self.device.type == 'cuda')
            self._train_dataloader: dict[str, object] = {**defaults, **self._train_dataloader}
        return super().build_train_loop(loop)

    def _init_model_weights(self) -> None:
        initialise(bare_model(self))
        if self.distributed:
            for tensor in bare_model(self).state_dict().values():
                shared = tensor.contiguous()
                torch.distributed.broadcast(shared, 0)
                tensor.copy_(shared)

    def load_checkpoint(self, filename: str, map_location: object = 'cpu', **_: object) -> Checkpoint:
        is_url = '://' in str(filename)
        checkpoint = (
            CheckpointLoader.load_checkpoint(filename, map_location) if is_url else read_checkpoint(filename)
        )
        self.call_hook('after_load_checkpoint', checkpoint=checkpoint)
        weights = cast(
            dict[str, Tensor], checkpoint.get('state_dict', checkpoint)
        )  # a URL may hold them bare
        load_weights(bare_model(self), weights, filename, is_training(self) and not self._resume)
        self._has_loaded = True
        self.logger.info(f'Loaded {filename}')
        return checkpoint
