"""Making sure that a config tests a checkpoint as it was trained."""

from copy import deepcopy
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING

from mmengine.config import Config

from mmcos.apis.run_config import was_asked
from mmcos.errors import MmcosError
from mmcos.runs import DATASET, RunSpec, configure, input_steps, is_a, parts_of

if TYPE_CHECKING:
    from mmcos.checkpoints.format import Checkpoint


def match_checkpoint(cfg: Config, source: str | Path) -> 'Checkpoint':
    """Make the config one that tests this checkpoint, or refuse it. Returns the checkpoint, without its backbone."""
    from mmcos.checkpoints.fit import skip_pretrained
    from mmcos.checkpoints.format import Checkpoint, read_checkpoint, record_of
    from mmcos.checkpoints.record import kept_for_life
    from mmcos.checkpoints.stored import stored_parts, take_recipe_settings
    from mmcos.register import register

    register(cfg)
    checkpoint = Checkpoint() if '://' in str(source) else read_checkpoint(source, whole=False)
    skip_pretrained(cfg.model)
    cfg.load_from, cfg.resume = str(source), False
    # A checkpoint already holds the averaged weights.
    cfg.custom_hooks = [hook for hook in cfg.get('custom_hooks') or () if not is_a(hook, 'EMAHook')]
    if record := record_of(checkpoint):
        stored = stored_parts(checkpoint, source)
        cfg.merge_from_dict(
            {k: v for k, v in kept_for_life(record, 'model.').items() if not was_asked(cfg, k)}
        )
        if was_asked(cfg, 'degradation'):
            take_recipe_settings(cfg, stored.model)
        if not cfg.get('allow_mismatch'):
            _refuse_other_settings(cfg, stored, source)
        tile = None if was_asked(cfg, 'tile') else record.get('decision', {}).get('tile')
        own = RunSpec.of(cfg.test_dataloader)
        bits = stored.spec.get('bits') if parts_of(cfg, DATASET) and not own.bits else None
        configure(cfg, RunSpec(bits=bits, tile=tile if tile != own.tile else None))
    return checkpoint


def _refuse_other_settings(cfg: Config, stored: Config, source: str | Path) -> None:
    """Refuse a config that would score something else than what was trained, unless the command line asked."""
    from mmcos.checkpoints.differences import TRAINING_ONLY, differences, name_differences

    advice = f'`mmcos test {source} --data-root DIR` uses its own settings.'
    then, now, changed = RunSpec(**stored.spec), RunSpec.of(cfg.test_dataloader), []
    if not was_asked(cfg, 'test_dataloader.dataset.pipeline'):
        if any(
            getattr(then, name) != getattr(now, name) and not was_asked(cfg, name)
            for name in ('size', 'tile')
        ):
            raise MmcosError(
                f'{source} was trained for {then.name_size()}, but this config has {now.name_size()}. {advice} '
                'To test it otherwise, give --size, --tile or --no-tile.'
            )
        if then.conditions != now.conditions and not was_asked(cfg, 'degradation', 'level'):
            raise MmcosError(
                f'{source} was trained for {then.name_degradation()} images, but this config has '
                f'{now.name_degradation()} ones. {advice} To test it otherwise, give --degradation.'
            )
        if now.size and then.size:
            configure(stored, RunSpec(size=now.size, tile=now.tile))
        pipelines = stored.test_pipeline, cfg.test_dataloader.dataset.get('pipeline', [])
        trained, tested = (dict(test_pipeline=input_steps(pipeline)) for pipeline in pipelines)
        changed = differences(trained, tested)
    stored.merge_from_dict(
        {key: deepcopy(_at(cfg, key)) for key in cfg.get('asked', ()) if key.startswith('model.')}
    )
    if changed := changed + differences(dict(model=stored.model), dict(model=cfg.model), TRAINING_ONLY):
        raise MmcosError(f'{source} was trained with another {name_differences(changed)}. {advice}')


def _at(cfg: Config, key: str) -> object:
    return reduce(lambda part, name: part[int(name) if name.isdigit() else name], key.split('.'), cfg)
