"""Comparing the saved maps of several methods over the test sets in a download."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from mmcos.errors import MmcosError
from mmcos.imaging.benchmarks import TASKS
from mmcos.imaging.layouts import find_sets, notices
from mmcos.imaging.pairing import Pairing, list_images, name_some
from mmcos.scoring.bootstrap import Interval, paired_intervals
from mmcos.scoring.cases import worst_cases
from mmcos.scoring.curves import curve_panels, curve_rows
from mmcos.scoring.folders import Notify, Sample, match_set, print_notice, score_samples
from mmcos.scoring.measures import MEASURES
from mmcos.scoring.plots import write_plot
from mmcos.scoring.report import render_report
from mmcos.scoring.results import Results, SetResult
from mmcos.scoring.tables import intervals_markdown, score_rows, scores_latex, scores_markdown
from mmcos.scoring.text import write_csv, write_text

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
    samples = _find_samples(methods, data_root, datasets, notify)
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


def _find_samples(
    methods: Mapping[str, Path], root: Path, wanted: Sequence[str], notify: Notify
) -> dict[str, dict[str, list[Sample]]]:
    """By dataset, then by method."""
    for folder in (root, *methods.values()):
        if not folder.is_dir():
            raise MmcosError(f'{folder} is not a folder')
    folders = {
        method: {child.name.casefold(): child for child in folder.iterdir() if child.is_dir()}
        for method, folder in methods.items()
    }
    predicted = {name for children in folders.values() for name in children}
    sets = _find_test_sets(root, {name.casefold() for name in wanted} or predicted)
    if unknown := [name for name in wanted if name not in sets]:
        raise MmcosError(f'{root} has no test set {name_some(unknown)}; it has {", ".join(sets)}')
    names = list(wanted) or [name for name in sets if name.casefold() in predicted] or list(sets)
    if not wanted and (skipped := [name for name in sets if name not in names]):
        notify(f'test sets for which no method has a folder are skipped: {", ".join(skipped)}')
    for notice in notices(root, 'custom', 'test', {name: sets[name] for name in names}):
        notify(notice)

    samples: dict[str, dict[str, list[Sample]]] = {name: {} for name in names}
    for name in samples:
        if sets[name].orphans:
            raise MmcosError(f'{name} has no mask for {name_some(sets[name].orphans)}')
        for method, folder in methods.items():
            maps = folders[method].get(name.casefold())
            if maps is None and not (len(names) == 1 and list_images(folder)):
                raise MmcosError(f'{folder} has no folder {name}; add it, or choose sets with --datasets')
            samples[name][method] = match_set(maps or folder, sets[name].pairs, notify)
    return samples


def _find_test_sets(root: Path, expected: set[str]) -> dict[str, Pairing]:
    """A set's name can depend on the task, so take the task that finds the most expected names."""
    found, errors = [], []
    for task in dict.fromkeys(('custom', *TASKS)):
        try:
            sets = find_sets(root, task, 'test')
        except MmcosError as error:
            errors.append(error)
            continue
        matches = len(expected & {name.casefold() for name in sets})
        if matches == len(expected):
            return sets
        # Some tasks would take any folder for test data, so they count only where a name agrees.
        if matches or task == 'custom':
            found.append((matches, sets))
    if not found:
        raise errors[0]
    return max(found, key=lambda candidate: candidate[0])[1]


def _prepare(out_dir: Path, samples: dict[str, dict[str, list[Sample]]]) -> None:
    every = (sample for by_method in samples.values() for files in by_method.values() for sample in files)
    inputs = {
        path.parent for sample in every for path in (sample.prediction, sample.mask, sample.photo) if path
    }
    if out_dir.resolve() in {folder.resolve() for folder in inputs}:
        raise MmcosError(f'{out_dir} holds images that are being scored; choose another folder for --out')
    out_dir.mkdir(parents=True, exist_ok=True)
