"""Comparing the saved maps of several methods over the test sets in a download."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from mmcos.errors import MmcosError
from mmcos.folders import outputs
from mmcos.reports.cases import worst_cases
from mmcos.reports.curves import curve_panels, curve_rows
from mmcos.reports.differences import intervals_markdown
from mmcos.reports.plots import draw
from mmcos.reports.qualitative import ImageKey, draw_rows, find_images, most_different
from mmcos.reports.report import render_report
from mmcos.reports.tables import score_rows, scores_latex, scores_markdown
from mmcos.reports.text import write_bytes, write_csv, write_text
from mmcos.scoring.bootstrap import Interval, paired_intervals
from mmcos.scoring.folders import Sample, score_samples
from mmcos.scoring.matching import Samples, find_samples
from mmcos.scoring.measures import MEASURES
from mmcos.scoring.results import MethodResult, Results, SetResult
from mmcos.scoring.runs import find_runs

DEFAULT_MEASURES = ('s_measure', 'weighted_f', 'e_mean', 'mae')
_FORMATS = ('png', 'pdf')
_FILES = (
    *('table.md', 'table.tex', 'table.csv', 'intervals.csv', 'curves.csv', 'report.html'),
    *(f'{figure}.{suffix}' for figure in ('curves', 'qualitative') for suffix in _FORMATS),
)


def compare(
    methods: Mapping[str, Sequence[Path]],
    data_root: Path,
    out_dir: Path,
    *,
    task: str = 'custom',
    datasets: Sequence[str] = (),
    measures: Sequence[str] = DEFAULT_MEASURES,
    baseline: str | None = None,
    images: Sequence[str] = (),
    rows: int = 6,
    worst: int = 5,
    seed: int = 0,
    workers: int | None = None,
) -> str:
    """Write tables, intervals, figures and report.html, and return the Markdown table.

    Each of a method's folders is a work folder, or holds one run as `<dataset>/<name>.png`.
    The baseline defaults to the first method.
    """
    baseline = baseline or next(iter(methods))
    if baseline not in methods:
        raise MmcosError(f'the baseline {baseline!r} is not one of the methods: {", ".join(methods)}')
    measures = list(dict.fromkeys(measures))
    # Everything is matched and guarded first, so that a mistake stops the run before the long part.
    runs = {method: find_runs(folders) for method, folders in methods.items()}
    samples = find_samples(runs, data_root, task, datasets)
    keys = [(dataset, sample.name) for dataset in samples for sample in samples[dataset][baseline][0]]
    named = find_images(images, keys)
    guard = outputs.Results(out_dir, {out_dir / name: None for name in _FILES}, _input_folders(samples))
    out_dir.mkdir(parents=True, exist_ok=True)

    results = _score(samples, workers)
    intervals = paired_intervals(results, baseline, list(dict.fromkeys((*measures, *MEASURES))), seed)
    shown = [interval for interval in intervals if interval.measure in measures]
    markdown = scores_markdown(results, measures) + (f'\n{intervals_markdown(shown)}' if shown else '')
    chosen = named or most_different(results, measures[0], rows)
    figures = dict(_figures(results, _figure_rows(chosen, samples, results, measures[0])))
    cases = {
        dataset: {
            method: worst_cases(result.runs[result.middle_run(measures[0])], measures[0], worst, workers)
            for method, result in by_method.items()
        }
        for dataset, by_method in results.items()
    }
    page = render_report(results, measures, shown, cases, figures.get('qualitative.png'))

    # A figure of an earlier comparison must not stay beside tables that have none.
    for name in _FILES:
        (out_dir / name).unlink(missing_ok=True)
    guard.record(write_text(out_dir / 'table.md', markdown))
    guard.record(write_text(out_dir / 'table.tex', scores_latex(results, measures)))
    guard.record(write_csv(out_dir / 'table.csv', score_rows(results)))
    interval_rows = [(*Interval._fields, 'verdict'), *((*row, row.verdict) for row in intervals)]
    guard.record(write_csv(out_dir / 'intervals.csv', interval_rows))
    guard.record(write_csv(out_dir / 'curves.csv', curve_rows(results)))
    for name, content in figures.items():
        guard.record(write_bytes(out_dir / name, content))
    guard.record(write_text(out_dir / 'report.html', page))
    return markdown


def _input_folders(samples: Samples) -> set[Path]:
    runs = (run for methods in samples.values() for runs in methods.values() for run in runs)
    return {path.parent for run in runs for sample in run for path in sample.files()}


def _score(samples: Samples, workers: int | None) -> Results:
    return {
        dataset: {
            method: MethodResult(
                [SetResult.collect(score_samples(run, workers, f'{method} on {dataset}')) for run in runs]
            )
            for method, runs in methods.items()
        }
        for dataset, methods in samples.items()
    }


def _figure_rows(
    chosen: Sequence[ImageKey], samples: Samples, results: Results, measure: str
) -> dict[ImageKey, dict[str, Sample]]:
    rows: dict[ImageKey, dict[str, Sample]] = {key: {} for key in chosen}
    for (dataset, name), row in rows.items():
        for method, runs in samples[dataset].items():
            run = runs[results[dataset][method].middle_run(measure)]
            row[method] = next(sample for sample in run if sample.name == name)
    return rows


def _figures(results: Results, rows: dict[ImageKey, dict[str, Sample]]) -> Iterator[tuple[str, bytes]]:
    if grid := [panels for dataset in results if (panels := curve_panels(dataset, results[dataset]))]:
        yield from ((f'curves.{suffix}', draw(grid, suffix)) for suffix in _FORMATS)
    if rows:
        yield from ((f'qualitative.{suffix}', file) for suffix, file in draw_rows(rows, _FORMATS).items())
