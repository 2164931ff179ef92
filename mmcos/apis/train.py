"""Training."""

import os
from contextlib import nullcontext
from pathlib import Path

from mmengine.config import Config

from mmcos.apis.run_config import was_asked
from mmcos.apis.running import (
    SPLIT_SETTINGS,
    build_runner,
    check_data,
    name_degradation,
    our_datasets,
    pairs_of,
    register,
)
from mmcos.engine.run_folder import MODEL, locked, resumable_checkpoints
from mmcos.errors import MmcosError, config_errors
from mmcos.folders.layouts import remembering
from mmcos.folders.splits import all_pairs
from mmcos.log import is_first_process, logger
from mmcos.settings import Inputs


def train(cfg: Config, resume: bool = False) -> Path:
    """Train, or with `resume` go on from the newest checkpoint in the work folder. Returns `model.pth`."""
    cfg, folder = cfg.copy(), Path(cfg.work_dir)
    if not cfg.get('train_dataloader'):
        raise MmcosError('This config is for testing only: it has no train_dataloader.')
    with remembering():
        check_data(cfg.train_dataloader)
        register(cfg)
        with locked(folder) if is_first_process() else nullcontext():
            _choose_start(cfg, resume)
            _match_validation(cfg)
            _announce(cfg)
            _refuse_mismatch(cfg)
            _reach_total_batch(cfg)
            cfg.optim_wrapper.setdefault('constructor', 'GroupedOptimWrapperConstructor')
            build_runner(cfg).train()
    return folder / MODEL


def _choose_start(cfg: Config, resume: bool) -> None:
    from mmcos.checkpoints.format import read_checkpoint, record_of, stored_setting
    from mmcos.checkpoints.migration import inherit
    from mmcos.checkpoints.pretrained import skip_pretrained

    folder, resume = Path(cfg.work_dir), resume or bool(cfg.get('resume'))
    # With `resume` in the config, `load_from` is the checkpoint to resume, as in mmengine. A run's own saved
    # config names one in its folder, which later ones have overtaken.
    if (
        not (cfg.get('resume') and cfg.get('load_from'))
        or Path(cfg.load_from).resolve().parent == folder.resolve()
    ):
        saved = list(resumable_checkpoints(folder).values())
        cfg.resume = bool(saved and resume)
        if cfg.resume:
            cfg.load_from = str(saved[-1])
        elif resume:
            logger.info(f'{cfg.work_dir} has no checkpoint to resume, so the run starts anew.')
    if cfg.get('load_from'):
        logger.info(f'{"Resuming" if cfg.resume else "Starting from"} {cfg.load_from}.')
        skip_pretrained(cfg.model)
        if '://' not in cfg.load_from:
            stored = stored_setting(record_of(read_checkpoint(cfg.load_from, whole=False)))
            inherit(cfg if cfg.resume else cfg.model.get('backbone'), stored)


def _match_validation(cfg: Config) -> None:
    """Validate on exactly the pairs that training leaves out, or not at all if there are none."""
    validation, training = (cfg.get('val_dataloader') or {}).get('dataset', {}), cfg.train_dataloader.dataset
    if validation.get('type') != 'ConcealedDataset' or validation.get('split') != 'val':
        return
    if training.type == 'ConcealedDataset':
        validation.update(
            {key: training[key] for key in SPLIT_SETTINGS if key in training and key != 'split'}
        )
    if not pairs_of(validation):
        cfg.val_dataloader = cfg.val_cfg = cfg.val_evaluator = None


def _announce(cfg: Config) -> None:
    inputs = Inputs.of(cfg.train_dataloader)
    for dataset in our_datasets(cfg.train_dataloader):
        pairs = all_pairs(pairs_of(dataset))
        degradation = name_degradation(pairs, inputs)
        logger.info(
            f'Training on {len(pairs):,} pairs of {dataset.data_root}: {inputs.name_size()}, {degradation}.'
        )
    held_out = sum(len(all_pairs(pairs_of(dataset))) for dataset in our_datasets(cfg.get('val_dataloader')))
    if held_out:
        logger.info(f'{held_out:,} other pairs choose the best weights.')
    elif not cfg.get('val_dataloader'):
        logger.info('The run does not validate, so the last weights are kept.')


def _refuse_mismatch(cfg: Config) -> None:
    """A model that is tested at another size or degradation than it trains at scores badly, in silence."""
    training = Inputs.of(cfg.train_dataloader)
    for name in ('val_dataloader', 'test_dataloader'):
        pipelines = (f'{loader}.dataset.pipeline' for loader in (name, 'train_dataloader'))
        if not cfg.get(name) or cfg.get('allow_mismatch') or was_asked(cfg, *pipelines):
            continue
        testing = Inputs.of(cfg[name])
        if testing.size and not training.size:
            training = training._replace(size=_size_of_a_sample(cfg), tiled=testing.tiled)
        if (training.size, training.tiled) != (testing.size, testing.tiled):
            trains, tests = training.name_size(), testing.name_size()
        elif not testing.degradations <= training.degradations:
            trains, tests = training.name_degradation(), testing.name_degradation()
        else:
            continue
        raise MmcosError(
            f'train_dataloader uses {trains}, but {name} uses {tests}. set_data does not reach a pipeline that '
            'the config defines after it. Make them agree, or set allow_mismatch=True if you mean it.'
        )


def _size_of_a_sample(cfg: Config) -> tuple[int, ...]:
    from mmseg.registry import DATASETS

    with config_errors('train_dataloader'):
        return tuple(DATASETS.build(cfg.train_dataloader.dataset)[0]['inputs'].shape[-2:])


def _reach_total_batch(cfg: Config) -> None:
    """Keep a recipe's `total_batch_size` on any number of devices, by accumulating gradients."""
    if total := cfg.get('total_batch_size'):
        launched = cfg.get('launcher', 'none') != 'none'
        names = ('WORLD_SIZE', 'SLURM_NTASKS', 'OMPI_COMM_WORLD_SIZE')
        devices = next((int(os.environ[name]) for name in names if launched and name in os.environ), 1)
        share = max(round(total / devices), 1)
        batch = cfg.train_dataloader.batch_size = min(cfg.train_dataloader.batch_size, share)
        steps = cfg.optim_wrapper.accumulative_counts = round(share / batch)
        logger.info(
            f'Each update sees {devices * batch * steps} images: {devices} devices x {batch} x {steps} steps.'
        )
