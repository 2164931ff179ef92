"""What training and testing do before they build anything."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine.config import Config

from mmcos.apis.configs import find_config
from mmcos.errors import MmcosError, first_line
from mmcos.imaging.checking import quick_check
from mmcos.imaging.layouts import find_sets, is_undivided, notices
from mmcos.settings import set_data, typed_parts


def load_config(
    config: str | Path,
    options: Mapping[str, Any] | None = None,
    work_dir: str | Path | None = None,
    **data: Any,
) -> Config:
    """Read a config file or a packaged config. `data` goes to `set_data`, and then `options` are merged."""
    path = find_config(config)
    try:
        # Registering loads torch, which can wait until the data has been checked.
        cfg = Config.fromfile(path, import_custom_modules=False)
    except (SyntaxError, NameError, KeyError, TypeError) as error:
        raise MmcosError(f'{path} is not a valid config: {first_line(error)}') from error
    set_data(cfg, **data)
    cfg.merge_from_dict(dict(options or {}))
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
        if os.environ.get('RANK', '0') == '0':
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

    import_modules_from_strings(**cfg.get('custom_imports', dict(imports=[])))
    hooks = cfg.setdefault('default_hooks', {})
    stock = hooks.get('checkpoint') or {}
    if stock.get('type', 'CheckpointHook') == 'CheckpointHook':
        kept = {
            key: stock[key] for key in ('interval', 'max_keep_ckpts', 'save_best', 'rule') if key in stock
        }
        hooks['checkpoint'] = dict(type='SafeCheckpointHook', **kept)
    hooks.setdefault('step', dict(type='StepGuardHook'))
    hooks.setdefault('fast', dict(type='FastPathHook'))
    cfg.setdefault('runner_type', 'CosRunner')
    return RUNNERS.get(cfg.runner_type).from_cfg(cfg)
