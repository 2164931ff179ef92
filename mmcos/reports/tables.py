"""Tables of scores with the best marked, as Markdown, CSV and LaTeX."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from mmcos.reports.text import escape_latex, escape_markdown, markdown_table
from mmcos.scoring.labels import LABELS, heading
from mmcos.scoring.measures import MEASURES
from mmcos.scoring.results import Results, method_names

DIGITS = 3


class Cell(NamedTuple):
    text: str
    best: bool
    spread: str  # Empty for a single run.


class Column(NamedTuple):
    measure: str
    cells: dict[str, Cell]  # By method.


def mark_best(
    measure: str, scores: Mapping[str, float], spreads: Mapping[str, float] | None = None
) -> Column:
    """Scores that print alike tie, since a reader could not see why only one is marked."""
    shown = {method: round(score, DIGITS) for method, score in scores.items()}
    best = (min if LABELS[measure].lower_is_better else max)(shown.values()) if len(shown) > 1 else None
    texts = {method: f'{spread:.{DIGITS}f}' for method, spread in (spreads or {}).items()}
    cells = {
        method: Cell(f'{score:.{DIGITS}f}', score == best, texts.get(method, ''))
        for method, score in shown.items()
    }
    return Column(measure, cells)


def score_columns(results: Results, measures: Sequence[str]) -> dict[str, list[Column]]:
    """By dataset: the measures that it has, and those of whole images if some of its images are empty."""
    return {
        dataset: [
            mark_best(
                measure,
                {method: result.summary[measure] for method, result in methods.items()},
                {method: result.spread[measure] for method, result in methods.items() if result.spread},
            )
            for measure in (*measures, 'false_alarm_rate', 'auroc')
            if measure in next(iter(methods.values())).summary
        ]
        for dataset, methods in results.items()
    }


def count_images(summary: Mapping[str, float]) -> str:
    empty = summary['empty_images']
    note = f', {empty:,} with no object and left out of the means' if empty else ''
    return f'{summary["images"]:,} image{"" if summary["images"] == 1 else "s"}{note}'


def describe_runs(results: Results) -> str:
    """A sentence that explains the ± of a table; empty if every method has one run."""
    counts = {method: len(result.runs) for method, result in next(iter(results.values())).items()}
    if max(counts.values()) == 1:
        return ''
    listed = ', '.join(f'{count} of {method}' for method, count in counts.items())
    return f'Scores are the mean ± the standard deviation over runs: {listed}.'


def scores_markdown(results: Results, measures: Sequence[str]) -> str:
    sections = []
    methods = method_names(results)
    for dataset, columns in score_columns(results, measures).items():
        rows = [[escape_markdown(method), *_cells(columns, method, '**%s**', ' ± %s')] for method in methods]
        table = markdown_table(['Method', *(heading(column.measure) for column in columns)], rows)
        count = count_images(results[dataset][methods[0]].summary)
        sections.append(f'### {escape_markdown(dataset)} ({count})\n\n{table}')
    if runs := describe_runs(results):
        sections.append(f'{escape_markdown(runs)}\n')
    return '\n'.join(sections)


def scores_latex(results: Results, measures: Sequence[str]) -> str:
    """One booktabs table, with a group of columns for each dataset."""
    groups, rules = [''], []
    columns: list[Column] = []
    for dataset, group in score_columns(results, measures).items():
        groups.append(rf'\multicolumn{{{len(group)}}}{{c}}{{{escape_latex(dataset)}}}')
        rules.append(rf'\cmidrule(lr){{{len(columns) + 2}-{len(columns) + len(group) + 1}}}')
        columns += group
    labels = [LABELS[column.measure] for column in columns]
    headings = [
        label.latex + (r'\,$\downarrow$' if label.lower_is_better else r'\,$\uparrow$') for label in labels
    ]
    rows = [
        [escape_latex(method), *_cells(columns, method, r'\textbf{%s}', r'\,$\pm$\,%s')]
        for method in method_names(results)
    ]
    lines = [
        r'% Needs \usepackage{booktabs}',
        rf'\begin{{tabular}}{{l{"c" * len(columns)}}}',
        r'\toprule',
        _latex_row(groups),
        ' '.join(rules),
        _latex_row(['Method', *headings]),
        r'\midrule',
        *map(_latex_row, rows),
        r'\bottomrule',
        r'\end{tabular}',
    ]
    return '\n'.join(lines) + '\n'


def score_rows(results: Results) -> Iterator[list]:
    """Every measure in full, for CSV. `best` lists those at which the method leads."""
    keys = ['images', 'empty_images', *LABELS]
    yield ['dataset', 'method', *keys, 'best', 'runs', *(f'{key}_std' for key in LABELS)]
    for dataset, columns in score_columns(results, MEASURES).items():
        for method, result in results[dataset].items():
            best = ' '.join(column.measure for column in columns if column.cells[method].best)
            yield [
                dataset,
                method,
                *map(result.summary.get, keys),
                best,
                len(result.runs),
                *map(result.spread.get, LABELS),
            ]


def _cells(columns: Sequence[Column], method: str, bold: str, spread: str) -> list[str]:
    cells = (column.cells[method] for column in columns)
    return [
        (bold % cell.text if cell.best else cell.text) + (spread % cell.spread if cell.spread else '')
        for cell in cells
    ]


def _latex_row(cells: Sequence[str]) -> str:
    return ' & '.join(cells) + r' \\'
