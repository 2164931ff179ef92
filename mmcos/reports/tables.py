"""Tables of scores with the best marked, as Markdown, CSV and LaTeX."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from mmcos.reports.text import escape_latex, escape_markdown, markdown_table
from mmcos.scoring.bootstrap import Interval
from mmcos.scoring.labels import LABELS, heading
from mmcos.scoring.measures import MEASURES
from mmcos.scoring.results import Results, method_names

DIGITS = 3


class Cell(NamedTuple):
    text: str
    best: bool


class Column(NamedTuple):
    measure: str
    cells: dict[str, Cell]  # By method.


def mark_best(measure: str, scores: Mapping[str, float]) -> Column:
    """Scores that print alike tie, since a reader could not see why only one is marked."""
    shown = {method: round(score, DIGITS) for method, score in scores.items()}
    best = (min if LABELS[measure].lower_is_better else max)(shown.values()) if len(shown) > 1 else None
    return Column(
        measure, {method: Cell(f'{score:.{DIGITS}f}', score == best) for method, score in shown.items()}
    )


def score_columns(results: Results, measures: Sequence[str]) -> dict[str, list[Column]]:
    """By dataset: the measures that it has, and the false-alarm rate if it has empty images."""
    return {
        dataset: [
            mark_best(measure, {method: result.summary[measure] for method, result in methods.items()})
            for measure in (*measures, 'false_alarm_rate')
            if measure in next(iter(methods.values())).summary
        ]
        for dataset, methods in results.items()
    }


def count_images(summary: Mapping[str, float]) -> str:
    empty = summary['empty_images']
    note = f', {empty:,} with no object and left out of the means' if empty else ''
    return f'{summary["images"]:,} image{"" if summary["images"] == 1 else "s"}{note}'


def scores_markdown(results: Results, measures: Sequence[str]) -> str:
    sections = []
    methods = method_names(results)
    for dataset, columns in score_columns(results, measures).items():
        rows = [[escape_markdown(method), *_cells(columns, method, '**%s**')] for method in methods]
        table = markdown_table(['Method', *(heading(column.measure) for column in columns)], rows)
        count = count_images(results[dataset][methods[0]].summary)
        sections.append(f'### {escape_markdown(dataset)} ({count})\n\n{table}')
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
        [escape_latex(method), *_cells(columns, method, r'\textbf{%s}')] for method in method_names(results)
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
    """Every measure in full, for CSV. The last cell lists those at which the method is best."""
    keys = ['images', 'empty_images', *LABELS]
    yield ['dataset', 'method', *keys, 'best']
    for dataset, columns in score_columns(results, MEASURES).items():
        for method, result in results[dataset].items():
            best = ' '.join(column.measure for column in columns if column.cells[method].best)
            yield [dataset, method, *map(result.summary.get, keys), best]


def intervals_markdown(intervals: Sequence[Interval]) -> str:
    rows = [
        [
            escape_markdown(row.dataset),
            escape_markdown(row.method),
            heading(row.measure),
            row.verdict,
            f'{row.difference:+.4f}',
            f'{row.low:+.4f} to {row.high:+.4f}',
        ]
        for row in intervals
    ]
    header = ['Dataset', 'Method', 'Measure', 'Verdict', 'Difference', '95% interval']
    title = f'### Differences from {escape_markdown(intervals[0].baseline)}'
    return f'{title}\n\n{markdown_table(header, rows, text_columns=4)}'


def _cells(columns: Sequence[Column], method: str, bold: str) -> list[str]:
    cells = (column.cells[method] for column in columns)
    return [bold % cell.text if cell.best else cell.text for cell in cells]


def _latex_row(cells: Sequence[str]) -> str:
    return ' & '.join(cells) + r' \\'
