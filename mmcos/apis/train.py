"""Training."""

import time
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from statistics import mean, stdev

from mmengine.config import Config, ConfigDict

from mmcos.apis.distilling import teach
from mmcos.apis.run_config import was_asked
from mmcos.apis.test import Scores, test
from mmcos.errors import MmcosError, config_errors
from mmcos.imaging.reading import find_bits
from mmcos.log import is_first_process, logger
from mmcos.parallel import rank_and_count
from mmcos.runs import DATASET, RunData, RunSpec, configure, describe_data, pairs_in, parts_of
from mmcos.runs.run_folder import MODEL, locked


def train(cfg: Config, resume: bool = False, run_data: RunData | None = None) -> Path:
    """Train, or with `resume` go on from the newest checkpoint in the work folder. Returns `model.pth`."""
    began = time.monotonic()
    cfg, folder, run_data = cfg.copy(), Path(cfg.work_dir), run_data or RunData()
    if not cfg.get('train_dataloader'):
        raise MmcosError('This config is for testing only: it has no train_dataloader.')
    run_data.check(cfg.train_dataloader)
    # These load torch, so they come after the check.
    from mmcos.engine.budget import check_minutes, fit_schedule, keep_schedule
    from mmcos.engine.starting import choose_start
    from mmcos.register import build_runner, register

    register(cfg)
    if cfg.get('minutes') is not None:
        check_minutes(cfg)
    with locked(folder) if is_first_process() else nullcontext():
        cfg.optim_wrapper.setdefault('constructor', 'GroupedOptimWrapperConstructor')
        divider = choose_start(cfg, resume)
        _reach_total_batch(cfg)
        training, validation, notices = run_data.for_training(
            cfg.train_dataloader, cfg.get('val_dataloader'), divider
        )
        if validation is None:
            cfg.val_dataloader = cfg.val_cfg = cfg.val_evaluator = None
        bits = RunSpec.of(training).bits or find_bits([pair.image for pair in pairs_in(training)])
        for config in filter(None, (cfg, training, validation)):
            configure(config, RunSpec(bits=bits if parts_of(config, DATASET) else None))
        _announce(training, validation, notices)
        _refuse_mismatch(cfg, training)
        if cfg.get('teacher') or cfg.get('unlabelled'):
            teach(cfg, training, validation, run_data)
            began = time.monotonic()  # labelling happens once, and is no part of a budget
        build = partial(build_runner, train=training, val=validation)
        if cfg.get('resume') and cfg.load_from and '://' not in cfg.load_from:
            keep_schedule(cfg)
        elif cfg.get('minutes'):
            fit_schedule(cfg, began, build)
        build(cfg).train()
    return folder / MODEL


def train_seeds(cfg: Config, seeds: Sequence[int], run_data: RunData) -> Scores:
    """Train and test each seed in `seed_N` of the work folder, going on where an earlier call stopped.

    Returns each test set's scores by seed, and their mean and standard deviation.
    """
    if len(set(seeds)) < len(seeds):
        raise MmcosError('--seeds names a seed twice.')
    if not cfg.get('test_dataloader'):
        raise MmcosError('--seeds tests each run, but this config has no test_dataloader.')
    run_data.check(cfg.test_dataloader)
    runs: dict[int, Scores] = {}
    for seed in seeds:
        run = cfg.copy()
        run.merge_from_dict({'randomness.seed': seed, 'work_dir': str(Path(cfg.work_dir, f'seed_{seed}'))})
        run.load_from = cfg.get('load_from') or ''  # unlike None, this holds a resumed run to no start
        logger.info(f'Seed {seed}, in {run.work_dir}.')
        model = train(run, True, run_data)
        runs[seed] = test(run, model, Path(run.work_dir, 'maps'), run_data=run_data)
    rows: Scores = {}
    for dataset, first in runs[seeds[0]].items():
        rows.update({f'{dataset}, seed {seed}': runs[seed][dataset] for seed in seeds})
        measures = {key: [runs[seed][dataset][key] for seed in seeds] for key in first if 'images' not in key}
        for name, summarise in (('mean', mean), ('deviation', stdev)) if len(seeds) > 1 else ():
            rows[f'{dataset}, {name}'] = {key: float(summarise(values)) for key, values in measures.items()}
    return rows


def _announce(training: ConfigDict, validation: ConfigDict | None, notices: Sequence[str]) -> None:
    for line in notices:
        logger.warning(line)
    for dataset in parts_of(training, DATASET):
        logger.info(f'Training on {describe_data(dataset)}.')
    if held_out := len(pairs_in(validation)):
        logger.info(f'{held_out:,} other pairs choose the best weights.')
    elif validation is None:
        logger.info('The run does not validate, so the last weights are kept.')


def _refuse_mismatch(cfg: Config, training: ConfigDict) -> None:
    """A model that is tested at another size or degradation than it trains at scores badly, in silence."""
    trained = RunSpec.of(training)
    for name in ('val_dataloader', 'test_dataloader'):
        pipelines = (f'{loader}.dataset.pipeline' for loader in (name, 'train_dataloader'))
        if not cfg.get(name) or cfg.get('allow_mismatch') or was_asked(cfg, *pipelines):
            continue
        tested = RunSpec.of(cfg[name])
        if tested.size and not trained.size:
            trained = trained.with_changes(RunSpec(size=_size_of_a_sample(training), tile=tested.tile))
        if (trained.size, trained.tile) != (tested.size, tested.tile):
            trains, tests = trained.name_size(), tested.name_size()
        elif not tested.conditions <= trained.conditions:
            trains, tests = trained.name_degradation(), tested.name_degradation()
        else:
            continue
        raise MmcosError(
            f'train_dataloader uses {trains}, but {name} uses {tests}. set_data does not reach a pipeline that '
            'the config defines after it. Make them agree, or set allow_mismatch=True if you mean it.'
        )


def _size_of_a_sample(loader: ConfigDict) -> tuple[int, ...]:
    from mmseg.registry import DATASETS

    with config_errors('train_dataloader'):
        return tuple(DATASETS.build(loader.dataset)[0]['inputs'].shape[-2:])


def _reach_total_batch(cfg: Config) -> None:
    """Keep a recipe's `total_batch_size` on any number of devices, by accumulating gradients."""
    if total := cfg.get('total_batch_size'):
        devices = 1 if cfg.get('launcher', 'none') == 'none' else rank_and_count()[1]
        share = max(round(total / devices), 1)
        batch = cfg.train_dataloader.batch_size = min(cfg.train_dataloader.batch_size, share)
        steps = cfg.optim_wrapper.accumulative_counts = round(share / batch)
        logger.info(
            f'Each update sees {devices * batch * steps} images: {devices} devices x {batch} x {steps} steps.'
        )
