"""Where a run starts: anew, from another model's weights, or where it stopped."""

from functools import partial
from pathlib import Path

from mmengine.config import Config

from mmcos.checkpoints.builtin import find_model
from mmcos.checkpoints.differences import differences
from mmcos.checkpoints.fit import skip_pretrained
from mmcos.checkpoints.format import read_checkpoint, record_of
from mmcos.checkpoints.record import Record, images_of_model, kept_for_life, shareable, stored_setting
from mmcos.checkpoints.stored import take_recipe_settings, vetted
from mmcos.errors import MmcosError
from mmcos.files import file_sha256
from mmcos.folders import VAL_FRACTION, divide
from mmcos.folders.dividing import divide_by_hashes, divide_by_position
from mmcos.log import logger
from mmcos.runs import Divider, RunSpec
from mmcos.runs.run_folder import resumable_checkpoints


def identity_of(start: str | None) -> str:
    """Of the weights that a run starts from, wherever they lie."""
    return file_sha256(find_model(start)) if start and '://' not in start else start or ''


def choose_start(cfg: Config, resume: bool) -> Divider:
    """Set `load_from` and `resume`. Returns how the run divides its pairs."""
    folder, start = Path(cfg.work_dir), cfg.get('load_from')
    # With `resume` in the config, `load_from` is the checkpoint to resume, as in mmengine. A run's own saved
    # config names one in its folder, which later ones have overtaken.
    is_own = bool(start) and Path(start).resolve().parent == folder.resolve()
    if cfg.get('resume') and start and not is_own:
        start = None
    elif resume or cfg.get('resume'):
        saved = list(resumable_checkpoints(folder).values())
        cfg.resume = bool(saved)
        if saved:
            cfg.load_from = str(saved[-1])
        else:
            logger.info(f'{cfg.work_dir} has no checkpoint to resume, so the run starts anew.')
    if not cfg.get('load_from'):
        cfg.load_from = None
        return divide
    logger.info(f'{"Resuming" if cfg.get("resume") else "Starting from"} {cfg.load_from}.')
    skip_pretrained(cfg.model)
    record = Record() if '://' in cfg.load_from else record_of(read_checkpoint(cfg.load_from, whole=False))
    cfg.merge_from_dict(kept_for_life(record, '' if cfg.get('resume') else 'model.backbone.'))
    if not cfg.get('resume'):
        return partial(divide, **images_of_model(record))
    if start is not None and not is_own:
        _refuse_other_start(start, record, folder)
    if 'began_in' in record:
        return _as_it_began(cfg, record)
    return partial(divide, **record.get('start_images', {}))


def _refuse_other_start(start: str, record: Record, folder: Path) -> None:
    try:
        names = shareable(start), identity_of(start)  # earlier formats have only the file's name, or nothing
    except MmcosError:
        return  # the file is gone, and the run no longer needs it
    if record.get('start', names[0]) not in names:
        wanted = f'from {start}' if start else 'without --load-from'
        raise MmcosError(
            f'The run in {folder} did not start {wanted}, so it cannot go on as that run. Name a new --work-dir.'
        )


def _as_it_began(cfg: Config, record: Record) -> Divider:
    """A run of an earlier format keeps its pairs, and how it trained on degraded images."""
    then, now = RunSpec.from_settings(record['spec']), RunSpec.of(cfg.get('test_dataloader'))
    has_rules = then.degrades or 'degradation' in cfg.get('asked', ())
    if has_rules and (then.name_size(), then.conditions) == (now.name_size(), now.conditions):
        take_recipe_settings(cfg, stored_setting(record, 'model'))
        dataset = cfg.train_dataloader.dataset
        pipeline = stored_setting(record, 'train_dataloader', 'dataset').get('pipeline')
        if differences(pipeline, dataset.get('pipeline')):
            dataset.pipeline = vetted(Config(dict(pipeline=pipeline)), cfg.load_from).pipeline
            logger.info('The run goes on with the training pipeline that it began with.')
    if record['began_in'] == 1:
        stored = stored_setting(record, 'train_dataloader', 'dataset')
        shares = stored.get('val_fraction', VAL_FRACTION), stored.get('val_seed', 0)
        return lambda data, **_: divide_by_position(data, *shares)
    return lambda data, **_: divide_by_hashes(
        data, record.get('trained_on', ()), record.get('validated_on', ())
    )
