"""The config of a run: from a file, with what the command line changes in it."""

from collections.abc import Mapping
from pathlib import Path

from mmengine.config import Config

from mmcos.apis.configs import find_config
from mmcos.apis.own_modules import find_modules_in
from mmcos.errors import MmcosError, config_errors
from mmcos.settings import set_data

# Top-level settings that have an effect, though a config need not hold them.
_RUNNER_SETTINGS = (
    *(
        'activation_checkpointing',
        'allow_mismatch',
        'auto_scale_lr',
        'custom_hooks',
        'custom_imports',
        'device',
    ),
    *(
        'efficient_conv_bn_eval',
        'experiment_name',
        'fast',
        'find_unused_parameters',
        'load_from',
        'log_level',
    ),
    *('param_scheduler', 'randomness', 'resume', 'sync_bn', 'total_batch_size', 'work_dir'),
)


def load_config(
    config: str | Path,
    options: Mapping[str, object] | None = None,
    work_dir: str | Path | None = None,
    **data: object,
) -> Config:
    """Read a config file or a packaged config, and `adjust` it."""
    path = find_config(config)
    find_modules_in(path.parent)
    with config_errors(str(path)):
        # Registering loads torch, which can wait until the data has been checked.
        cfg = Config.fromfile(path, import_custom_modules=False)
    if 'model' not in cfg:
        raise MmcosError(f'{path} defines no model. `mmcos configs` lists configs to start from.')
    cfg.work_dir = str(work_dir or cfg.get('work_dir') or Path('work_dirs', path.stem))
    return adjust(cfg, options, **data)


def adjust(cfg: Config, options: Mapping[str, object] | None = None, **data: object) -> Config:
    """`data` goes to `set_data`, and then `options` are merged. `cfg.asked` keeps the names of both."""
    set_data(cfg, **data)
    for option in options or ():
        if (key := option.split('.')[0]) not in cfg and key not in _RUNNER_SETTINGS:
            raise MmcosError(
                f'The config has no setting {key!r}. Give the whole path, such as optim_wrapper.optimizer.lr.'
            )
    with config_errors('--cfg-options'):
        cfg.merge_from_dict(dict(options or {}))
    if data or options:
        cfg.asked = [*cfg.get('asked', ()), *data, *(options or ())]
    _refuse_unused_pipelines(cfg)
    head = cfg.model.get('decode_head')
    if cfg.model.get('type') == 'EncoderDecoder' and (
        'clean_teacher' in cfg.model or 'in_channels' not in head
    ):
        cfg.model.type = 'Segmentor'  # the same model and weights, which takes these settings
    return cfg


def was_asked(cfg: Config, *names: str) -> bool:
    """Whether the command line changed one of these settings, a part of one, or what holds one."""
    pairs = ((f'{key}.', f'{name}.') for key in cfg.get('asked', ()) for name in names)
    return any(key.startswith(name) or name.startswith(key) for key, name in pairs)


def _refuse_unused_pipelines(cfg: Config) -> None:
    """As in mmseg, a loader holds its own copy of a pipeline, which a later edit of the name does not reach."""
    for split in ('train', 'test'):
        key = f'{split}_dataloader.dataset.pipeline'
        used = (cfg.get(f'{split}_dataloader') or {}).get('dataset', {}).get('pipeline')
        if used and cfg.get(f'{split}_pipeline', used)[1:] != used[1:] and not was_asked(cfg, key):
            raise MmcosError(
                f'{split}_pipeline differs from {key}, which is the one that runs. Set both to the same.'
            )
