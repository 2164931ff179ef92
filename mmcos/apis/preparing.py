"""What training and testing do before they build anything."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine.config import Config

from mmcos.apis.configs import find_config
from mmcos.errors import MmcosError, config_errors
from mmcos.folders.checking import quick_check
from mmcos.folders.layouts import find_sets, is_undivided, notices
from mmcos.log import is_first_process
from mmcos.settings import set_data, typed_parts

# Top-level settings that have an effect, though a config need not hold them.
_RUNNER_SETTINGS = [
    'activation_checkpointing',
    'auto_scale_lr',
    'compile',
    'custom_hooks',
    'custom_imports',
    'efficient_conv_bn_eval',
    'experiment_name',
    'fast',
    'find_unused_parameters',
    'load_from',
    'log_level',
    'model_wrapper_cfg',
    'param_scheduler',
    'randomness',
    'resume',
    'sync_bn',
    'total_batch_size',
    'work_dir',
]


def load_config(
    config: str | Path,
    options: Mapping[str, Any] | None = None,
    work_dir: str | Path | None = None,
    **data: Any,
) -> Config:
    """Read a config file or a packaged config. `data` goes to `set_data`, and then `options` are merged."""
    path = find_config(config)
    with config_errors(str(path)):
        # Registering loads torch, which can wait until the data has been checked.
        cfg = Config.fromfile(path, import_custom_modules=False)
    if 'model' not in cfg:
        raise MmcosError(f'{path} defines no model. `mmcos configs` lists configs to start from.')
    set_data(cfg, **data)
    for option in options or ():
        if (key := option.split('.')[0]) not in cfg and key not in _RUNNER_SETTINGS:
            raise MmcosError(
                f'The config has no setting {key!r}. Give the whole path, such as optim_wrapper.optimizer.lr.'
            )
    with config_errors('--cfg-options'):
        cfg.merge_from_dict(dict(options or {}))
    for split in ('train', 'test'):
        # As in mmseg, a loader holds its own copy of a pipeline, which a later edit does not reach.
        loader = (cfg.get(f'{split}_dataloader') or {}).get('dataset', {}).get('pipeline')
        if loader and cfg.get(f'{split}_pipeline', loader)[1:] != loader[1:]:
            print(
                f'Notice: {split}_pipeline differs from {split}_dataloader.dataset.pipeline, which runs use.'
            )
    cfg.work_dir = str(work_dir or cfg.get('work_dir') or Path('work_dirs', path.stem))
    return cfg


def check_data(loader: Mapping[str, Any]) -> int:
    """Stop at a fault in a loader's files, print what else is worth knowing, and count its pairs."""
    pairs = 0
    for dataset in typed_parts(loader):
        if dataset['type'] != 'ConcealedDataset':
            continue
        root, task = dataset['data_root'], dataset.get('task', 'custom')
        split = 'test' if dataset.get('split') == 'test' else 'train'
        sets = find_sets(root, task, split)
        found = notices(root, task, split, sets)
        if split == 'train':
            found += quick_check(sets, scribble=task == 'scribble')
        elif is_undivided(root, task):
            found.append(
                f'{root} has no test split, so all of it is scored, with any images that were trained on.'
            )
        real_pairs = any(pair.clean for pairing in sets.values() for pair in pairing.pairs)
        if real_pairs and any(step.get('preset') for step in typed_parts(dataset)):
            found.append(f'{root} has real clean counterparts, so its images get no synthetic degradation.')
        if is_first_process():
            for notice in dict.fromkeys(found):
                print(f'Notice: {notice}', flush=True)
        pairs += sum(len(pairing.pairs) for pairing in sets.values())
    return pairs


def skip_pretrained(model: Any) -> None:
    """A checkpoint is about to replace every weight, so fetch none."""
    for part in typed_parts(model):
        kind = str(part['type'])
        if kind == 'TimmEncoder':
            part['weights'] = None
        elif kind.endswith('TIMMBackbone'):
            part.update(pretrained=False, checkpoint_path='')
        elif isinstance(part.get('pretrained'), str):
            part['pretrained'] = None
        if any(init['type'] == 'Pretrained' for init in typed_parts(part.get('init_cfg'))):
            part['init_cfg'] = None


def build_runner(cfg: Config) -> Any:
    """A runner with our hooks, also for a config that inherits mmseg's."""
    from mmengine.utils import import_modules_from_strings
    from mmseg.registry import RUNNERS

    import mmcos.register  # noqa: F401

    with config_errors('custom_imports'):
        import_modules_from_strings(**cfg.get('custom_imports', dict(imports=[])))
    hooks = cfg.setdefault('default_hooks', {})
    stock = hooks.get('checkpoint') or {}
    if stock.get('type', 'CheckpointHook') == 'CheckpointHook':
        hooks['checkpoint'] = {**stock, 'type': 'SafeCheckpointHook'}
    hooks.setdefault('step', dict(type='StepGuardHook'))
    hooks.setdefault('fast', dict(type='FastPathHook'))
    cfg.setdefault('runner_type', 'CosRunner')
    return RUNNERS.get(cfg.runner_type).from_cfg(cfg)
