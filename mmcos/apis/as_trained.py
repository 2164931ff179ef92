"""Testing a model as it was trained, and never on what it was trained on."""

from collections.abc import Sequence
from copy import deepcopy
from functools import reduce
from pathlib import Path

import numpy as np
from mmengine.config import Config, ConfigDict

from mmcos.apis.run_config import was_asked
from mmcos.checkpoints.differences import differences, name_differences
from mmcos.checkpoints.format import Checkpoint, read_checkpoint
from mmcos.checkpoints.stored import build_model, stored_config, stored_parts, vetted
from mmcos.errors import MmcosError
from mmcos.files import CONFIG_FOLDER
from mmcos.imaging.synthetic import camouflage_pair
from mmcos.models.serving import input_steps, serve
from mmcos.nn.fast import FastPath
from mmcos.settings import Inputs, set_data


def own_config(checkpoint: str | Path) -> Config:
    """A config that tests a checkpoint with its own model, size and degradation."""
    import mmcos.register  # noqa: F401

    stored = stored_config(read_checkpoint(checkpoint, whole=False), checkpoint)
    cfg = Config.fromfile(CONFIG_FOLDER / '_base_/testing.py', import_custom_modules=False)
    cfg.model, cfg.test_pipeline = stored.model, stored.test_pipeline
    cfg.test_dataloader.dataset.update(task=stored.task, pipeline=deepcopy(stored.test_pipeline))
    if not Inputs.of(stored.test_pipeline).have_one_size:
        cfg.test_dataloader.batch_size = 1
    return cfg


def refuse_other_settings(cfg: Config, checkpoint: Checkpoint, source: str | Path) -> None:
    """Refuse a config that would score something else than what was trained, unless the command line asked."""
    stored, pipeline = stored_parts(checkpoint, source), cfg.test_dataloader.dataset.get('pipeline', [])
    advice = f'`mmcos test {source} --data-root DIR` uses its own settings.'
    if cfg.get('allow_mismatch'):
        return
    if not was_asked(cfg, 'test_dataloader.dataset.pipeline'):
        then, now = Inputs.of(stored.test_pipeline), Inputs.of(pipeline)
        if (
            then.size != now.size
            and not was_asked(cfg, 'size')
            or then.tiled != now.tiled
            and not was_asked(cfg, 'tile')
        ):
            raise MmcosError(
                f'{source} was trained for {then.name_size()}, but this config has {now.name_size()}. {advice} '
                'To test it otherwise, give --size, --tile or --no-tile.'
            )
        if then.degradations != now.degradations and not was_asked(cfg, 'degradation', 'level'):
            raise MmcosError(
                f'{source} was trained for {then.name_degradation()} images, but this config has '
                f'{now.name_degradation()} ones. {advice} To test it otherwise, give --degradation.'
            )
        if now.size:
            set_data(stored, size=now.size, tile=now.tiled)
        steps_then, steps_now = (dict(test_pipeline=input_steps(p)) for p in (stored.test_pipeline, pipeline))
        if changed := differences(steps_then, steps_now):
            raise MmcosError(f'{source} was trained with another {name_differences(changed)}. {advice}')
    asked = {key: _at(cfg, key) for key in cfg.get('asked', ()) if key.startswith('model.')}
    stored.merge_from_dict(deepcopy(asked))
    changed = differences(dict(model=stored.model), dict(model=cfg.model))
    if changed and not _behave_alike(vetted(stored, source).model, cfg.model, pipeline, source):
        raise MmcosError(f'{source} was trained with another {name_differences(changed)}. {advice}')


def _at(cfg: Config, key: str) -> object:
    return reduce(lambda part, name: part[int(name) if name.isdigit() else name], key.split('.'), cfg)


def _behave_alike(
    first: ConfigDict, second: ConfigDict, pipeline: Sequence[ConfigDict], source: str | Path
) -> bool:
    """Many settings, such as those of a loss, change nothing in a test. Trying tells them from the rest."""
    checkpoint = read_checkpoint(source)
    photo = camouflage_pair(256, np.random.default_rng(0))[0]
    ours, theirs = (
        serve(build_model(model, checkpoint, source), pipeline, FastPath('cpu')) for model in (second, first)
    )
    maps = zip(*(backend.run(backend.fit(photo)[None], True, False) for backend in (ours, theirs)))
    return ours.info == theirs.info and all(a is b or np.allclose(a, b, atol=1e-5) for a, b in maps)
