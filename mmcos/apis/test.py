"""Testing a model as it was trained, and never on what it was trained on."""

import json
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING

from mmengine.config import Config, ConfigDict

from mmcos.apis.as_trained import match_checkpoint
from mmcos.checkpoints.builtin import find_model
from mmcos.errors import MmcosError
from mmcos.files import CONFIG_FOLDER
from mmcos.folders.annotations.splitting import named_groups
from mmcos.folders.outputs import guard, maker_of
from mmcos.log import is_first_process, logger
from mmcos.reports.runs import TEST_FILES, SetRun, write_test
from mmcos.reports.text import write_text
from mmcos.runs import DATASET, RunData, RunSpec, describe_data, is_a, pairs_in, parts_of, typed_parts
from mmcos.runs.run_folder import METRICS
from mmcos.scoring import MAIN_MEASURES, Worst

if TYPE_CHECKING:
    from mmengine.runner import Runner

Scores = dict[str, dict[str, float]]


def test(
    cfg: Config,
    checkpoint: str | Path,
    out: str | Path | None = None,
    show_dir: str | Path | None = None,
    tta: bool = False,
    keep_trained: bool = False,
    run_data: RunData | None = None,
    group: str | None = None,
    worst: int = 10,
) -> Scores:
    """Score a checkpoint. Returns `{dataset: {metric: value}}`, which `metrics.json` in the work folder gets too.

    Beside it go the scores of each image and each `group`, and a page with the `worst` mistakes of each kind.
    """
    cfg, run_data, work_dir = cfg.copy(), run_data or RunData(), Path(cfg.work_dir)
    if not cfg.get('test_dataloader'):
        raise MmcosError('This config has no test_dataloader.')
    if out is not None and show_dir is not None and Path(out).resolve() == Path(show_dir).resolve():
        raise MmcosError('--out and --show-dir write files of the same names; give each its own folder.')
    run_data.check(cfg.test_dataloader)
    # These load torch, so they come after the check.
    from mmcos.apis.calibrate import without_own_alarms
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
    if group:  # a pattern that fails must do so before the long part
        named_groups([pair.image for pair in pairs_in(loader)], group)
    datasets, decision = parts_of(loader, DATASET), record.get('decision', {})
    deciding = f', at the threshold {decision["threshold"]:g}' if 'threshold' in decision else ''
    deciding += ', with a second look' * decision.get('second_look', False)
    about = [f'{checkpoint} on {describe_data(dataset)}{deciding}.' for dataset in datasets]
    for line in about:
        logger.info(f'Testing {line}')
    settings = dict(size=spec.size, tiled=spec.tile, tta=tta, degradation=spec.name_degradation())
    maker = maker_of(model=checkpoint if '://' in str(checkpoint) else find_model(checkpoint), **settings)
    with ExitStack() as guards:
        for folder in (Path(folder) for folder in (out, show_dir) if folder is not None):
            # Maps are named like masks, so they could replace the data, or be read as it.
            roots = [Path(part['data_root']) for part in typed_parts(loader) if part.get('data_root')]
            guards.enter_context(guard(folder, _pictures(loader, folder), roots, maker))
        _drop_unrecorded_copy(work_dir)
        guards.enter_context(guard(work_dir, [work_dir / name for name in (METRICS, *TEST_FILES)]))
        runner = build_runner(cfg)
        scores, runs = score(runner, loader, lambda _: Worst(MAIN_MEASURES[0], worst))
        for dataset in datasets:
            scores = without_own_alarms(scores, dataset['sets'], decision)
        if runner.rank == 0:
            data = [
                dict(root=one.data_root, degradation=settings['degradation'], left_out=one.leave_out)
                for one in datasets
            ]
            tested = dict(checkpoint=str(checkpoint), step=stored.get('meta', {}).get('iter'), data=data)
            decided = {key: value for key, value in decision.items() if key != 'chosen_on'}
            details = dict(tested, **settings, fast=cfg.get('fast', True), decision=decided, scores=scores)
            write_text(Path(runner.log_dir, 'scores.json'), json.dumps(details, indent=2) + '\n')
            write_text(work_dir / METRICS, json.dumps(scores, indent=2) + '\n')
            write_test(work_dir, runs, scores, group, ' '.join(about) or str(checkpoint))
    return scores


def score(
    runner: 'Runner', loader: ConfigDict, worst_of: Callable[[str], Worst]
) -> tuple[Scores, dict[str, SetRun]]:
    """The one test loop. A runner may go through several loaders, and loads its model once."""
    from mmcos.evaluation.metrics import keep_runs

    runner._test_loop, runner._test_dataloader = runner.cfg.test_cfg, loader
    runs = keep_runs(runner.test_evaluator, worst_of)
    return by_dataset(runner.test()), runs


def by_dataset(metrics: Mapping[str, float]) -> Scores:
    scores: Scores = {}
    for key, value in metrics.items():
        dataset, _, metric = key.rpartition('/')
        scores.setdefault(dataset or 'test', {})[metric] = value if isinstance(value, int) else float(value)
    return scores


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
