"""The config of a run: from a file, a recipe or a checkpoint, with what the command line changes in it."""

from collections.abc import Mapping
from copy import deepcopy
from math import prod
from pathlib import Path

from mmengine.config import Config

from mmcos.apis.configs import find_config
from mmcos.checkpoints.builtin import builtin_models
from mmcos.errors import MmcosError, config_errors
from mmcos.files import CONFIG_FOLDER
from mmcos.folders import all_pairs
from mmcos.log import logger
from mmcos.runs import RunData, RunSpec, configure, decide_run, find_modules_in, import_own_parts

Options = Mapping[str, object] | None
_CPU_TUNING_STEPS = 700
_CPU_BATCH_PIXELS = 8 * 384**2  # more would not fit a laptop's memory
# Top-level settings that have an effect, though a config need not hold them.
_RUNNER_SETTINGS = (
    *('activation_checkpointing', 'allow_mismatch', 'auto_scale_lr', 'custom_hooks', 'custom_imports'),
    *('device', 'efficient_conv_bn_eval', 'experiment_name', 'fast', 'find_unused_parameters', 'load_from'),
    *('log_level', 'param_scheduler', 'randomness', 'resume', 'sync_bn', 'total_batch_size', 'work_dir'),
    *('minutes', 'teacher', 'unlabelled'),
)


def load_config(
    config: str | Path, options: Options = None, work_dir: str | Path | None = None, **data: object
) -> Config:
    """Read a config file or a packaged config. `data` goes to `set_data`, and then `options` are merged."""
    return _adjusted(_read(find_config(config), work_dir), RunSpec.from_settings(data), options, data)


def choose_recipe(
    root: Path,
    options: Options = None,
    work_dir: str | Path | None = None,
    device: str | None = None,
    run_data: RunData | None = None,
    **data: object,
) -> Config:
    """The packaged config that suits, adjusted as by `load_config`. With `load_from`, that model is tuned."""
    run_data = run_data or RunData()
    run_data.check_folder(folder := run_data.folder(root), 'train')
    memory, source = _gpu_memory(device), (options or {}).get('load_from')
    start = _stored(str(source)) if source else None
    taught = bool((options or {}).get('unlabelled'))
    name, spec = decide_run(
        folder, RunSpec.from_settings(data), memory, start and RunSpec(**start.spec), taught
    )
    cfg = _read(find_config(name), work_dir or Path('work_dirs', root.resolve().name))
    if start:
        cfg.model, cfg.when_degraded.model = start.model, dict(clean_teacher=True)
        # The new layers are trained already, and the recipe's rate would undo that.
        cfg.optim_wrapper.optimizer.lr /= 4
        if not memory:
            cfg.train_cfg.max_iters = min(cfg.train_cfg.max_iters, _CPU_TUNING_STEPS)
            fitting = max(_CPU_BATCH_PIXELS // prod(spec.size or [1]), 1)
            cfg.train_dataloader.batch_size = min(cfg.train_dataloader.batch_size, fitting)
    pairs = all_pairs(folder.sets('train'))
    if any(pair.clean for pair in pairs):
        cfg.model.clean_teacher = True
    _adjusted(cfg, spec, options, data)
    machine = f'a GPU of {memory / 2**30:.0f} GiB' if memory else 'a CPU'
    backbone = cfg.model.backbone.get('model_name') or cfg.model.backbone.type
    network = f'{cfg.model.type} with {cfg.model.decode_head.type} on {backbone}' if start else ''
    plan = f'it tunes {source}, which is {network}' if start else f'the recipe is {name}'
    length = f'{cfg.minutes:g} minutes' if cfg.get('minutes') else f'{cfg.train_cfg.max_iters:,} steps'
    logger.info(f'For {len(pairs):,} pairs on {machine}, {plan}: {length}.')
    if start and not memory and 'vit_base' in backbone:
        small = [name for name in builtin_models() if name.endswith('-fast')]
        names = ' or '.join([name for name in small if name == f'{source}-fast'] or small)
        logger.warning(f'A laptop can take hours for this. {names} tunes many times as fast.')
    return cfg


def own_config(checkpoint: str | Path, options: Options, work_dir: str | Path, **data: object) -> Config:
    """A config that tests a checkpoint with its own model, size and degradation, adjusted as by `load_config`."""
    stored, cfg = _stored(checkpoint), _read(CONFIG_FOLDER / '_base_/testing.py', work_dir)
    spec = RunSpec(**stored.spec)
    cfg.model, cfg.test_pipeline = stored.model, stored.test_pipeline
    cfg.test_dataloader.dataset.update(task=spec.task, pipeline=deepcopy(stored.test_pipeline))
    if not spec.has_one_size:
        cfg.test_dataloader.batch_size = 1
    return _adjusted(cfg, RunSpec.from_settings(data), options, data)


def was_asked(cfg: Config, *names: str) -> bool:
    """Whether the command line changed one of these settings, a part of one, or what holds one."""
    pairs = ((f'{key}.', f'{name}.') for key in cfg.get('asked', ()) for name in names)
    return any(key.startswith(name) or name.startswith(key) for key, name in pairs)


def _read(path: Path, work_dir: str | Path | None) -> Config:
    find_modules_in(path.parent)
    with config_errors(str(path)):
        cfg = Config.fromfile(path, import_custom_modules=False)
    cfg.work_dir = str(work_dir or cfg.get('work_dir') or Path('work_dirs', path.stem))
    return cfg


def _stored(checkpoint: str | Path) -> Config:
    import mmcos.register  # noqa: F401
    from mmcos.checkpoints.format import read_checkpoint
    from mmcos.checkpoints.stored import stored_config

    return stored_config(read_checkpoint(checkpoint, whole=False), checkpoint)


def _gpu_memory(device: str | None) -> int:
    import torch

    from mmcos.nn.devices import choose_device

    chosen = choose_device(device)
    return torch.cuda.get_device_properties(chosen).total_memory if chosen.type == 'cuda' else 0


def _adjusted(cfg: Config, spec: RunSpec, options: Options, data: Mapping[str, object]) -> Config:
    """`cfg.asked` keeps the names of the `options`, and of the `data` settings that are the user's own."""
    if 'model' not in cfg:
        raise MmcosError(f'{cfg.filename} defines no model. `mmcos configs` lists configs to start from.')
    configure(cfg, spec)
    for option in options or ():
        if (key := option.split('.')[0]) not in cfg and key not in _RUNNER_SETTINGS:
            raise MmcosError(
                f'The config has no setting {key!r}. Give the whole path, such as optim_wrapper.optimizer.lr.'
            )
    with config_errors('--cfg-options'):
        cfg.merge_from_dict(dict(options or {}))
    import_own_parts(cfg)
    if data or options:
        cfg.asked = [*cfg.get('asked', ()), *data, *(options or ())]
    _refuse_unused_pipelines(cfg)
    if cfg.model.get('type') == 'EncoderDecoder' and 'clean_teacher' in cfg.model:
        cfg.model.type = 'Segmentor'  # the same model and weights, which takes that setting
    return cfg


def _refuse_unused_pipelines(cfg: Config) -> None:
    """As in mmseg, a loader holds its own copy of a pipeline, which a later edit of the name does not reach."""
    for split in ('train', 'test'):
        key = f'{split}_dataloader.dataset.pipeline'
        used = (cfg.get(f'{split}_dataloader') or {}).get('dataset', {}).get('pipeline')
        if used and cfg.get(f'{split}_pipeline', used)[1:] != used[1:] and not was_asked(cfg, key):
            raise MmcosError(
                f'{split}_pipeline differs from {key}, which is the one that runs. Set both to the same.'
            )
