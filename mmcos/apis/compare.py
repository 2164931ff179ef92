"""Comparing the saved maps of several methods over the test sets in a download."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from mmcos import reports
from mmcos.errors import MmcosError
from mmcos.folders.outputs import guard
from mmcos.reports.pictures import Cases
from mmcos.reports.report import intervals_markdown, render_report, wins_markdown
from mmcos.scoring import (
    IMAGE_MEASURES,
    MAIN_MEASURES,
    Comparison,
    Interval,
    MethodResult,
    Samples,
    SetResult,
    find_runs,
    find_samples,
    paired_intervals,
    score_samples,
)

DEFAULT_MEASURES = MAIN_MEASURES[:4]
_FORMATS = ('png', 'pdf')
_FILES = (
    *('table.md', 'table.tex', 'table.csv', 'images.csv', 'intervals.csv', 'curves.csv', 'report.html'),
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
    named = reports.find_images(images, keys)
    with guard(out_dir, [out_dir / name for name in _FILES], _input_folders(samples)):
        results = _score(samples, workers)
        intervals = paired_intervals(
            results, baseline, list(dict.fromkeys((*measures, *IMAGE_MEASURES))), seed
        )
        shown = [interval for interval in intervals if interval.measure in measures]
        markdown = reports.scores_markdown(results, measures)
        markdown += f'\n{intervals_markdown(shown)}' if shown else ''
        markdown += wins_markdown(results, measures)
        first = measures[0]
        figures = dict(
            _figures(results, samples, named or reports.most_different(results, first, rows), first)
        )
        cases: dict[str, dict[str, list[Cases]]] = {dataset: {} for dataset in results}
        for dataset, by_method in results.items():
            for method, result in by_method.items():
                run = result.middle_run(first)
                own = samples[dataset][method][run]
                cases[dataset][method] = reports.saved_cases(result.runs[run], own, first, worst, workers)
        page = render_report(results, measures, shown, cases, figures.get('qualitative.png'))

        # A figure of an earlier comparison must not stay beside tables that have none.
        for name in _FILES:
            (out_dir / name).unlink(missing_ok=True)
        reports.write_text(out_dir / 'table.md', markdown)
        reports.write_text(out_dir / 'table.tex', reports.scores_latex(results, measures))
        reports.write_csv(out_dir / 'table.csv', reports.score_rows(results))
        reports.write_csv(out_dir / 'images.csv', reports.image_rows(results, first))
        interval_rows = [(*Interval._fields, 'verdict'), *((*row, row.verdict) for row in intervals)]
        reports.write_csv(out_dir / 'intervals.csv', interval_rows)
        reports.write_csv(out_dir / 'curves.csv', reports.curve_rows(results))
        for name, content in figures.items():
            reports.write_bytes(out_dir / name, content)
        reports.write_text(out_dir / 'report.html', page)
    return markdown


def _input_folders(samples: Samples) -> set[Path]:
    runs = (run for methods in samples.values() for runs in methods.values() for run in runs)
    return {path.parent for run in runs for sample in run for path in sample.files()}


def _score(samples: Samples, workers: int | None) -> Comparison:
    return {
        dataset: {
            method: MethodResult(
                [SetResult.collect(score_samples(run, workers, f'{method} on {dataset}')) for run in runs]
            )
            for method, runs in methods.items()
        }
        for dataset, methods in samples.items()
    }


def _figures(
    results: Comparison, samples: Samples, chosen: Sequence[reports.ImageKey], measure: str
) -> Iterator[tuple[str, bytes]]:
    if grid := [panels for dataset in results if (panels := reports.curve_panels(dataset, results[dataset]))]:
        yield from ((f'curves.{suffix}', reports.draw_panels(grid, suffix)) for suffix in _FORMATS)
    rows = {
        (dataset, name): {
            method: next(s for s in runs[results[dataset][method].middle_run(measure)] if s.name == name)
            for method, runs in samples[dataset].items()
        }
        for dataset, name in chosen
    }
    if rows:
        for suffix, file in reports.draw_rows(rows, _FORMATS).items():
            yield f'qualitative.{suffix}', file
