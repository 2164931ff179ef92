"""Testing a model as it was trained, and never on what it was trained on."""

import json
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from copy import deepcopy
from functools import reduce
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING

from mmengine.config import Config, ConfigDict

from mmcos.apis.run_config import was_asked
from mmcos.checkpoints.builtin import find_model
from mmcos.engine.run_folder import METRICS
from mmcos.errors import MmcosError
from mmcos.files import CONFIG_FOLDER
from mmcos.folders.outputs import guard, maker_of
from mmcos.log import is_first_process, logger
from mmcos.reports.text import write_text
from mmcos.runs import DATASET, RunData, RunSpec, configure, describe_data, is_a, parts_of, typed_parts

if TYPE_CHECKING:
    from mmengine.runner import Runner

    from mmcos.checkpoints.format import Checkpoint

Scores = dict[str, dict[str, float]]


def test(
    cfg: Config,
    checkpoint: str | Path,
    out: str | Path | None = None,
    show_dir: str | Path | None = None,
    tta: bool = False,
    keep_trained: bool = False,
    run_data: RunData | None = None,
) -> Scores:
    """Score a checkpoint. Returns `{dataset: {metric: value}}`, which `metrics.json` in the work folder gets too."""
    cfg, run_data, work_dir = cfg.copy(), run_data or RunData(), Path(cfg.work_dir)
    if not cfg.get('test_dataloader'):
        raise MmcosError('This config has no test_dataloader.')
    if out is not None and show_dir is not None and Path(out).resolve() == Path(show_dir).resolve():
        raise MmcosError('--out and --show-dir write files of the same names; give each its own folder.')
    run_data.check(cfg.test_dataloader)
    # These load torch, so they come after the check.
    from mmcos.checkpoints.format import record_of
    from mmcos.checkpoints.record import seen_images
    from mmcos.register import build_runner

    stored = match_checkpoint(cfg, checkpoint)
    record, spec = record_of(stored), RunSpec.of(cfg.test_dataloader)
    if tta:
        cfg.test_dataloader.dataset.pipeline = _augmented(cfg)
        cfg.model = dict(type='ProbabilityTTAModel', module=cfg.model)
    if out is not None:
        evaluators = cfg.test_evaluator if isinstance(cfg.test_evaluator, list) else [cfg.test_evaluator]
        evaluators[0]['output_dir'] = str(out)
    if show_dir is not None:
        cfg.default_hooks.visualization.update(type='PictureHook', draw=True)
        cfg.visualizer.save_dir = str(show_dir)
    loader = run_data.for_testing(cfg.test_dataloader, () if keep_trained else seen_images(record))
    datasets, decision = parts_of(loader, DATASET), record.get('decision', {})
    deciding = f', at the threshold {decision["threshold"]:g}' if 'threshold' in decision else ''
    deciding += ', with a second look' * decision.get('second_look', False)
    for dataset in datasets:
        logger.info(f'Testing {checkpoint} on {describe_data(dataset)}{deciding}.')
    settings = dict(size=spec.size, tiled=spec.tile, tta=tta, degradation=spec.name_degradation())
    maker = maker_of(model=checkpoint if '://' in str(checkpoint) else find_model(checkpoint), **settings)
    with ExitStack() as guards:
        for folder in (Path(folder) for folder in (out, show_dir) if folder is not None):
            # Maps are named like masks, so they could replace the data, or be read as it.
            roots = [Path(part['data_root']) for part in typed_parts(loader) if part.get('data_root')]
            guards.enter_context(guard(folder, _pictures(loader, folder), roots, maker))
        _drop_unrecorded_copy(work_dir)
        guards.enter_context(guard(work_dir, [work_dir / METRICS]))
        runner = build_runner(cfg)
        scores = score(runner, loader)
        if runner.rank == 0:
            data = [
                dict(root=one.data_root, degradation=settings['degradation'], left_out=one.leave_out)
                for one in datasets
            ]
            tested = dict(checkpoint=str(checkpoint), step=stored.get('meta', {}).get('iter'), data=data)
            details = dict(tested, **settings, fast=cfg.get('fast', True), decision=decision, scores=scores)
            write_text(Path(runner.log_dir, 'scores.json'), json.dumps(details, indent=2) + '\n')
            write_text(work_dir / METRICS, json.dumps(scores, indent=2) + '\n')
    return scores


def score(runner: 'Runner', loader: ConfigDict) -> Scores:
    """The one test loop. A runner may go through several loaders, and loads its model once."""
    runner._test_loop, runner._test_dataloader = runner.cfg.test_cfg, loader
    return by_dataset(runner.test())


def by_dataset(metrics: Mapping[str, float]) -> Scores:
    scores: Scores = {}
    for key, value in metrics.items():
        dataset, _, metric = key.rpartition('/')
        scores.setdefault(dataset or 'test', {})[metric] = value if isinstance(value, int) else float(value)
    return scores


def match_checkpoint(cfg: Config, source: str | Path) -> 'Checkpoint':
    """Make the config one that tests this checkpoint, or refuse it. Returns the checkpoint, without its backbone."""
    from mmcos.checkpoints.format import Checkpoint, read_checkpoint, record_of
    from mmcos.checkpoints.pretrained import skip_pretrained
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
    from mmcos.runs import input_steps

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
        changed = differences(*(dict(test_pipeline=input_steps(pipeline)) for pipeline in pipelines))
    stored.merge_from_dict(
        {key: deepcopy(_at(cfg, key)) for key in cfg.get('asked', ()) if key.startswith('model.')}
    )
    if changed := changed + differences(dict(model=stored.model), dict(model=cfg.model), TRAINING_ONLY):
        raise MmcosError(f'{source} was trained with another {name_differences(changed)}. {advice}')


def _at(cfg: Config, key: str) -> object:
    return reduce(lambda part, name: part[int(name) if name.isdigit() else name], key.split('.'), cfg)


def _pictures(loader: ConfigDict, folder: Path) -> dict[Path, Path]:
    from mmseg.registry import DATASETS

    from mmcos.evaluation.metrics import map_path

    dataset = DATASETS.build(loader.dataset)
    samples = map(dataset.get_data_info, range(len(dataset)))
    return {map_path(folder, sample): Path(sample['img_path']) for sample in samples}


def _drop_unrecorded_copy(work_dir: Path) -> None:
    """Earlier releases kept no record of `metrics.json`. It is theirs if a test's `scores.json` holds the same."""
    for details in work_dir.glob('*/scores.json') if is_first_process() else ():
        with suppress(OSError, ValueError, LookupError, TypeError):
            stored = json.loads(details.read_bytes())
            if 'decision' not in stored and stored['scores'] == json.loads((work_dir / METRICS).read_bytes()):
                (work_dir / METRICS).unlink()


def _augmented(cfg: Config) -> list[ConfigDict]:
    """The loader's own pipeline with the views of `tta_pipeline`, so that both score the same data."""
    steps = cfg.test_dataloader.dataset.pipeline
    before = list(takewhile(lambda step: not is_a(step, 'LoadMask'), steps))
    if len(before) == len(steps):
        return cfg.tta_pipeline
    if not parts_of(cfg.get('tta_pipeline'), 'LoadMask'):
        cfg = Config.fromfile(CONFIG_FOLDER / '_base_/datasets/cod.py')  # an inherited one fits other data
    (augmenting,) = parts_of(cfg.tta_pipeline, 'TestTimeAug')
    views = takewhile(lambda choices: not parts_of(choices, 'LoadMask'), augmenting['transforms'])
    return [
        *before,
        dict(type='TestTimeAug', transforms=[*views, *([step] for step in steps[len(before) :])]),
    ]
