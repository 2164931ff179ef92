"""Making sure that a resumed run is the run that was stopped."""

import hashlib
import warnings
from pathlib import Path

from mmengine.config import Config, ConfigDict
from mmengine.dataset import BaseDataset
from mmengine.runner import EpochBasedTrainLoop, Runner

from mmcos.checkpoints.differences import differences, name_differences
from mmcos.checkpoints.format import Checkpoint, record_of
from mmcos.engine.runner import bare_model
from mmcos.errors import MmcosError
from mmcos.folders import Pair, fingerprints, hashes
from mmcos.runs import parts_of

# The settings that decide what is learned, or which weights become `model.pth`.
_SETTINGS = (
    *('model', 'train_dataloader', 'train_cfg', 'optim_wrapper', 'param_scheduler', 'total_batch_size'),
    *('auto_scale_lr', 'randomness', 'sync_bn'),
)
_FREE = (
    *('train_cfg.max_*', 'train_cfg.val_*', '*.data_root', '*.foreach', '*.fused'),
    *('*.num_workers', '*.persistent_workers', '*.pin_memory', '*.prefetch_factor'),
)
_ADVICE = (
    'To train on from these weights with other data or settings, use --load-from {} and a new --work-dir.'
)


def images_of(dataset: BaseDataset | None) -> list[str]:
    """The fingerprints of a dataset's images, with their masks where those are whole ones of ours."""

    def described(info: dict) -> Pair | Path:
        image, has_masks = Path(info['img_path']), 'mask_paths' in info and not info['scribble']
        return Pair(info['name'], image, tuple(map(Path, info['mask_paths']))) if has_masks else image

    return fingerprints(list(map(described, _samples(dataset))))


def digest_of(dataset: BaseDataset) -> str:
    """Of the images, masks and any teacher, in their order, wherever they lie."""
    digest = hashlib.sha256(''.join(hashes([info['img_path'] for info in _samples(dataset)])).encode())
    for info in _samples(dataset):
        for path in info.get('mask_paths', [None if 'teacher_map' in info else info.get('seg_map_path')]):
            digest.update(Path(path).read_bytes() if path else b'')
        digest.update(Path(info['teacher_map']).parent.name.encode() if 'teacher_map' in info else b'')
    return digest.hexdigest()


def _samples(dataset: BaseDataset | None) -> list[dict]:
    return [] if dataset is None else [dataset.get_data_info(index) for index in range(len(dataset))]


def prepare_resume(runner: Runner, checkpoint: Checkpoint, source: str) -> None:
    """Refuse a run that differs from the checkpoint's, and ready the checkpoint for mmengine's `resume`."""
    if 'message_hub' not in checkpoint:
        raise MmcosError(f'{source} holds no training state; start from it with load_from, without --resume.')
    advice = _ADVICE.format(source) + ' (In a config, that is load_from.)'
    if stored := record_of(checkpoint).get('config'):
        # A run of an earlier format keeps its pairs, whatever today's settings would make of them.
        free = (*_FREE, *(('*.val_at_least', '*.bits') if 'began_in' in record_of(checkpoint) else ()))
        if changed := differences(_decisive(stored), _decisive(runner.cfg), free):
            raise MmcosError(
                f'--resume goes on with the same run, but these differ: {name_differences(changed)}. '
                f"The run's own config is DATE_TIME/config.py in its folder. {advice}"
            )
        if _has_other_data(runner, checkpoint):
            raise MmcosError(
                f'--resume goes on with the same run, but its images or masks have changed. {advice}'
            )
    done, total = checkpoint['meta']['iter'], runner.max_iters
    if done > total:
        raise MmcosError(f'{source} is at step {done}, which is past the {total} steps of this run.')
    if stored and differences(stored.get('train_cfg'), runner.cfg.get('train_cfg'), ('val_*',)):
        _fit_schedule(runner, checkpoint)
    for name, gradient in checkpoint.get('gradients', {}).items():
        parameter = bare_model(runner).get_parameter(name)
        parameter.grad = parameter.detach().clone().copy_(gradient)


def _decisive(config: Config | ConfigDict) -> dict[str, object]:
    averaging = parts_of(config.get('custom_hooks'), 'EMAHook')
    choice = {
        key: config.get('default_hooks', {}).get('checkpoint', {}).get(key) for key in ('save_best', 'rule')
    }
    return {
        **{key: config.get(key) for key in _SETTINGS},
        **{key: bool(config.get(key)) for key in ('teacher', 'unlabelled')},
        'custom_hooks': averaging,
        'default_hooks.checkpoint': choice,
    }


def _has_other_data(runner: Runner, checkpoint: Checkpoint) -> bool:
    record, dataset = record_of(checkpoint), runner.train_dataloader.dataset
    if 'data' in record:
        return record['data'] != digest_of(dataset)
    # Format 1 has only the folder's path. If that is gone, it was moved.
    then = record['config']['train_dataloader']['dataset'].get('data_root')
    return bool(then) and Path(then).is_dir() and not Path(then).samefile(dataset.data_root)


def _fit_schedule(runner: Runner, checkpoint: Checkpoint) -> None:
    """Bring the new length's schedulers to where the run stands, in place of the stored ones."""
    schedulers, meta = runner.param_schedulers or [], checkpoint['meta']
    if any(getattr(scheduler, 'need_val_args', False) for scheduler in schedulers):
        return  # such a schedule follows the scores, and not the length
    by_epoch = isinstance(runner.train_loop, EpochBasedTrainLoop)
    with warnings.catch_warnings():
        warnings.simplefilter('ignore')  # that no optimiser step came first
        for step in range(1, meta['iter'] + 1):
            ends_epoch = by_epoch and step % len(runner.train_dataloader) == 0
            for scheduler in sorted(schedulers, key=lambda scheduler: scheduler.by_epoch):
                if ends_epoch or not scheduler.by_epoch:
                    scheduler.step()
    checkpoint.pop('param_schedulers', None)
    checkpoint['optimizer'] = {**runner.optim_wrapper.state_dict(), 'state': checkpoint['optimizer']['state']}
