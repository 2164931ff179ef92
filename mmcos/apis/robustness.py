"""Testing checkpoints under each degradation and level."""

import tempfile
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

from mmengine.config import ConfigDict

from mmcos.apis.as_trained import match_checkpoint
from mmcos.apis.calibrate import without_own_alarms
from mmcos.apis.run_config import own_config
from mmcos.apis.test import score
from mmcos.checkpoints.format import record_of
from mmcos.checkpoints.record import seen_images
from mmcos.errors import MmcosError
from mmcos.folders.outputs import guard
from mmcos.register import build_runner
from mmcos.reports.severity import IMAGES, PAGE, ROBUSTNESS_FILES, Failures, write_robustness
from mmcos.reports.text import csv_rows
from mmcos.runs import RunData, RunSpec, configure, input_steps, pairs_in


def robustness(
    checkpoints: Mapping[str, Path],
    data: RunSpec,
    out: Path,
    measure: str = 's_measure',
    seed: int = 0,
    keep_trained: bool = False,
    options: Mapping[str, object] | None = None,
    worst: int = 3,
) -> list[Path]:
    """Write the tables and the report, over the presets and levels of `data`. Its task defaults to each model's own."""
    root, run_data = Path(str(data.data_root)), RunData()
    with guard(out, [out / name for name in ROBUSTNESS_FILES], [root]), tempfile.TemporaryDirectory() as logs:
        where = RunSpec(data_root=data.data_root, task=data.task).decided()
        configs = {name: own_config(path, options, logs, **where) for name, path in checkpoints.items()}
        records = [record_of(match_checkpoint(configs[name], path)) for name, path in checkpoints.items()]
        # All models are scored on the same images, so what any of them trained on is left out.
        seen = [] if keep_trained else [image for record in records for image in seen_images(record)]
        loaders, rows = {}, []
        for name, cfg in configs.items():
            run_data.check(cfg.test_dataloader)
            loaders[name] = run_data.for_testing(cfg.test_dataloader, seen)
            if any(pair.clean for pair in pairs_in(loaders[name])):
                raise MmcosError(
                    f'{root} holds degraded images with clean counterparts; give clean images alone.'
                )
        with csv_rows(out / IMAGES) as write:
            failures = Failures(measure, worst, write)
            for (name, cfg), record in zip(configs.items(), records):
                cfg.visualizer.vis_backends = None
                runner = build_runner(cfg)
                for condition in _each_condition(loaders[name], data, seed):
                    scores, runs = score(runner, loaders[name], partial(failures.worst_of, name))
                    if condition['degradation'] == 'clean':  # the first, which settles what may be reported
                        fair = without_own_alarms(
                            scores, loaders[name].dataset.sets, record.get('decision', {})
                        )
                    for dataset, run in runs.items():
                        row = {key: value for key, value in scores[dataset].items() if key in fair[dataset]}
                        rows.append(dict(model=name, dataset=dataset, **condition, **row))
                        failures.add(rows[-1], run)
        *tables, plot = write_robustness(rows, out, measure)
        return [*tables, plot, out / IMAGES, failures.write_page(out / PAGE, plot.read_bytes())]


def _each_condition(loader: ConfigDict, data: RunSpec, seed: int) -> Iterator[dict[str, str]]:
    """Sets the loader to each in turn. It degrades at the model's input size, whatever its own pipeline did."""
    reading, steps = dict(type='LoadImage'), input_steps(loader.dataset.pipeline)
    loader.dataset.pipeline = [
        reading,
        *steps,
        dict(type='Degrade', seed=seed),
        dict(type='LoadMask'),
        dict(type='PackInputs'),
    ]
    yield dict(degradation='clean', level='none')
    for preset in data.degradation or ():
        for level in data.level or ():
            configure(loader, RunSpec(degradation=(preset,), level=(level,)))
            yield dict(degradation=preset, level=level)
