"""Training."""

import os
from pathlib import Path

from mmengine.config import Config

from mmcos.apis.preparing import build_runner, check_data, skip_pretrained
from mmcos.errors import MmcosError
from mmcos.log import is_first_process


def train(cfg: Config, resume: bool = False) -> Path:
    """Train, or with `resume` go on from the newest checkpoint in the work folder. Returns `model.pth`."""
    cfg = cfg.copy()
    if not cfg.get('train_dataloader'):
        raise MmcosError('This config is for testing only: it has no train_dataloader.')
    pairs = check_data(cfg.train_dataloader)
    from mmcos.engine.run_folder import MODEL, resumable_checkpoints

    _match_validation(cfg, pairs)
    _reach_total_batch(cfg)
    # With `resume` in the config, `load_from` is the checkpoint to resume, as in mmengine.
    if not (cfg.get('resume') and cfg.get('load_from')):
        saved = list(resumable_checkpoints(Path(cfg.work_dir)).values())
        cfg.resume = bool(saved and (resume or cfg.get('resume')))
        if cfg.resume:
            cfg.load_from = str(saved[-1])
        elif resume:
            print(f'Notice: {cfg.work_dir} has no checkpoint to resume, so the run starts anew.')
    if cfg.get('load_from'):
        skip_pretrained(cfg.model)
    runner = build_runner(cfg)
    runner.train()
    return Path(cfg.work_dir, MODEL)


def _match_validation(cfg: Config, pairs: int) -> None:
    """Validate on exactly the slice that training leaves out, or not at all if that is empty."""
    from mmcos.datasets.concealed import validation_count

    validation = (cfg.get('val_dataloader') or {}).get('dataset', {})
    if validation.get('type') != 'ConcealedDataset' or validation.get('split') != 'val':
        return
    training = cfg.train_dataloader.dataset
    if training.type == 'ConcealedDataset':
        validation.update(
            {
                key: training[key]
                for key in ('data_root', 'task', 'val_fraction', 'val_seed')
                if key in training
            }
        )
    if validation_count(pairs, validation.get('val_fraction', 0.05)) == 0:
        cfg.val_dataloader = cfg.val_cfg = cfg.val_evaluator = None


def _reach_total_batch(cfg: Config) -> None:
    """Keep a recipe's `total_batch_size` on any number of devices, by accumulating gradients."""
    if total := cfg.get('total_batch_size'):
        launched = cfg.get('launcher', 'none') != 'none'
        names = ('WORLD_SIZE', 'SLURM_NTASKS', 'OMPI_COMM_WORLD_SIZE')
        devices = next((int(os.environ[name]) for name in names if launched and name in os.environ), 1)
        share = max(round(total / devices), 1)
        batch = cfg.train_dataloader.batch_size = min(cfg.train_dataloader.batch_size, share)
        steps = cfg.optim_wrapper.accumulative_counts = round(share / batch)
        if is_first_process():
            print(
                f'Each update sees {devices * batch * steps} images: {devices} devices x {batch} x {steps} steps.'
            )
