"""Every table of scores, as Markdown, CSV and LaTeX."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from mmcos.reports.text import escape_latex, escape_markdown, markdown_table
from mmcos.scoring import IMAGE_COLUMNS, IMAGE_MEASURES, MAIN_MEASURES, MEASURES, Comparison
from mmcos.scoring.results import method_names, winners

# By row, then by measure.
Rows = Mapping[str, Mapping[str, float]]
_SET_MEASURES = [key for key, measure in MEASURES.items() if not measure.restoration]
SET_COLUMNS = ('images', 'empty_images', *_SET_MEASURES)


class Cell(NamedTuple):
    text: str
    best: bool
    spread: str  # Empty for a single run.


class Column(NamedTuple):
    measure: str
    cells: dict[str, Cell]  # By row.


def format_score(score: float | None, absent: str = '') -> str:
    return absent if score is None else str(score) if isinstance(score, int) else f'{score:.3f}'


def make_columns(
    scores: Rows, measures: Sequence[str], spreads: Rows | None = None, rivals: bool = True
) -> list[Column]:
    """One for each measure that a row has. Where the rows are rivals, the best is marked."""
    columns = []
    for measure in measures:
        if known := [row[measure] for row in scores.values() if measure in row]:
            best = (max if MEASURES[measure].sign > 0 else min)(known) if rivals and len(known) > 1 else None
            cells = {}
            for name, row in scores.items():
                text, spread = format_score(row.get(measure)), (spreads or {}).get(name, {}).get(measure)
                # Scores that print alike tie, since a reader could not see why only one is marked.
                cells[name] = Cell(text, text == format_score(best, '-'), format_score(spread))
            columns.append(Column(measure, cells))
    return columns


def score_table(scores: Rows) -> str:
    """The main measures of each test set, as Markdown. Another evaluator's scores are all shown."""
    columns = make_columns(scores, ('images', *MAIN_MEASURES), rivals=False) or make_columns(
        scores, list({key: None for row in scores.values() for key in row}), rivals=False
    )
    return _markdown(['dataset', *(column.measure for column in columns)], list(scores), columns)


def score_columns(results: Comparison, measures: Sequence[str]) -> dict[str, list[Column]]:
    """By dataset: the measures that it has, and those of whole images if some of its images are empty."""
    return {
        dataset: make_columns(
            {method: result.summary for method, result in methods.items()},
            (*measures, 'false_alarm_rate', 'auroc'),
            {method: result.spread for method, result in methods.items()},
        )
        for dataset, methods in results.items()
    }


def count_images(summary: Mapping[str, float]) -> str:
    empty = summary['empty_images']
    note = f', {empty:,} with no object and left out of the means' if empty else ''
    return f'{summary["images"]:,} image{"" if summary["images"] == 1 else "s"}{note}'


def describe_runs(results: Comparison) -> str:
    """A sentence that explains the ± of a table; empty if every method has one run."""
    counts = {method: len(result.runs) for method, result in next(iter(results.values())).items()}
    if max(counts.values()) == 1:
        return ''
    listed = ', '.join(f'{count} of {method}' for method, count in counts.items())
    return f'Scores are the mean ± the standard deviation over runs: {listed}.'


def scores_markdown(results: Comparison, measures: Sequence[str]) -> str:
    sections = []
    methods = method_names(results)
    for dataset, columns in score_columns(results, measures).items():
        table = _markdown(
            ['Method', *(MEASURES[column.measure].heading for column in columns)], methods, columns
        )
        count = count_images(results[dataset][methods[0]].summary)
        sections.append(f'### {escape_markdown(dataset)} ({count})\n\n{table}')
    if runs := describe_runs(results):
        sections.append(f'{escape_markdown(runs)}\n')
    return '\n'.join(sections)


def scores_latex(results: Comparison, measures: Sequence[str]) -> str:
    """One booktabs table, with a group of columns for each dataset."""
    groups, rules = [''], []
    columns: list[Column] = []
    for dataset, group in score_columns(results, measures).items():
        groups.append(rf'\multicolumn{{{len(group)}}}{{c}}{{{escape_latex(dataset)}}}')
        rules.append(rf'\cmidrule(lr){{{len(columns) + 2}-{len(columns) + len(group) + 1}}}')
        columns += group
    labels = [MEASURES[column.measure] for column in columns]
    headings = [label.latex + (r'\,$\downarrow$' if label.sign < 0 else r'\,$\uparrow$') for label in labels]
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


def score_rows(results: Comparison) -> Iterator[list]:
    """Every measure in full, for CSV. `best` lists those at which the method leads."""
    yield ['dataset', 'method', *SET_COLUMNS, 'best', 'runs', *(f'{key}_std' for key in _SET_MEASURES)]
    for dataset, columns in score_columns(results, IMAGE_MEASURES).items():
        for method, result in results[dataset].items():
            best = ' '.join(column.measure for column in columns if column.cells[method].best)
            scores, spreads = map(result.summary.get, SET_COLUMNS), map(result.spread.get, _SET_MEASURES)
            yield [dataset, method, *scores, best, len(result.runs), *spreads]


def image_rows(results: Comparison, measure: str) -> Iterator[list]:
    """Every run's scores of every image, for CSV. `winner` is the best method there, by `measure`."""
    yield ['dataset', 'method', 'run', *IMAGE_COLUMNS, 'winner']
    for dataset, methods in results.items():
        names = (sample.name for sample in next(iter(methods.values())).runs[0].samples)
        best = dict(zip(names, winners(methods, measure)))
        runs = [(method, *run) for method, result in methods.items() for run in enumerate(result.runs, 1)]
        for images in zip(*(run.images for _, _, run in runs)):
            for (method, number, _), image in zip(runs, images):
                yield [dataset, method, number, *image.row(), best.get(image.name)]


def _markdown(header: Sequence[str], names: Sequence[str], columns: Sequence[Column]) -> str:
    rows = ([escape_markdown(name), *_cells(columns, name, '**%s**', ' ± %s')] for name in names)
    return markdown_table(list(map(escape_markdown, header)), rows)


def _cells(columns: Sequence[Column], method: str, bold: str, spread: str) -> list[str]:
    cells = (column.cells[method] for column in columns)
    return [
        (bold % cell.text if cell.best else cell.text) + (spread % cell.spread if cell.spread else '')
        for cell in cells
    ]


def _latex_row(cells: Sequence[str]) -> str:
    return ' & '.join(cells) + r' \\'
