"""Comparing the saved maps of several methods over the test sets in a download."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from mmcos.errors import MmcosError
from mmcos.reports.cases import worst_cases
from mmcos.reports.curves import curve_panels, curve_rows
from mmcos.reports.plots import write_plot
from mmcos.reports.report import render_report
from mmcos.reports.tables import intervals_markdown, score_rows, scores_latex, scores_markdown
from mmcos.reports.text import write_csv, write_text
from mmcos.scoring.bootstrap import Interval, paired_intervals
from mmcos.scoring.folders import Notify, Sample, print_notice, score_samples
from mmcos.scoring.matching import find_samples
from mmcos.scoring.measures import MEASURES
from mmcos.scoring.results import Results, SetResult

DEFAULT_MEASURES = ('s_measure', 'weighted_f', 'e_mean', 'mae')


def compare(
    methods: Mapping[str, Path],
    data_root: Path,
    out_dir: Path,
    *,
    datasets: Sequence[str] = (),
    measures: Sequence[str] = DEFAULT_MEASURES,
    baseline: str | None = None,
    worst: int = 5,
    seed: int = 0,
    workers: int | None = None,
    notify: Notify = print_notice,
) -> str:
    """Write tables, curves, intervals and report.html, and return the Markdown table.

    Each method's folder holds `<dataset>/<name>.png`. The baseline defaults to the first method.
    """
    baseline = baseline or next(iter(methods))
    if baseline not in methods:
        raise MmcosError(f'the baseline {baseline!r} is not one of the methods: {", ".join(methods)}')
    measures = list(dict.fromkeys(measures))
    # Everything is matched first, so that a missing file stops the run before the long part.
    samples = find_samples(methods, data_root, datasets, notify)
    _prepare(out_dir, samples)
    results: Results = {
        dataset: {
            method: SetResult.collect(score_samples(files, workers, f'{method} on {dataset}', notify))
            for method, files in by_method.items()
        }
        for dataset, by_method in samples.items()
    }
    intervals = paired_intervals(results, baseline, list(dict.fromkeys((*measures, *MEASURES))), seed)
    shown = [interval for interval in intervals if interval.measure in measures]
    markdown = scores_markdown(results, measures) + (f'\n{intervals_markdown(shown)}' if shown else '')
    write_text(out_dir / 'table.md', markdown)
    write_text(out_dir / 'table.tex', scores_latex(results, measures))
    write_csv(out_dir / 'table.csv', score_rows(results))
    write_csv(
        out_dir / 'intervals.csv',
        [(*Interval._fields, 'verdict'), *((*row, row.verdict) for row in intervals)],
    )
    write_csv(out_dir / 'curves.csv', curve_rows(results))
    grid = [panels for dataset in results if (panels := curve_panels(dataset, results[dataset]))]
    if grid:
        write_plot(out_dir / 'curves.png', grid)
        write_plot(out_dir / 'curves.pdf', grid)
    cases = {
        dataset: {
            method: worst_cases(result, measures[0], worst, workers) for method, result in by_method.items()
        }
        for dataset, by_method in results.items()
    }
    write_text(out_dir / 'report.html', render_report(results, measures, shown, cases))
    return markdown


def _prepare(out_dir: Path, samples: dict[str, dict[str, list[Sample]]]) -> None:
    every = (sample for by_method in samples.values() for files in by_method.values() for sample in files)
    inputs = {
        path.parent for sample in every for path in (sample.prediction, *sample.masks, sample.photo) if path
    }
    if out_dir.resolve() in {folder.resolve() for folder in inputs}:
        raise MmcosError(f'{out_dir} holds images that are being scored; choose another folder for --out')
    out_dir.mkdir(parents=True, exist_ok=True)
