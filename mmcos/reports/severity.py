"""Tables and a plot of score against the severity of a degradation."""

from collections.abc import Iterable
from pathlib import Path

from mmcos.errors import MmcosError
from mmcos.reports.plots import Panel, draw_panels
from mmcos.reports.tables import format_score
from mmcos.reports.text import escape_markdown, markdown_table, write_bytes, write_csv, write_text
from mmcos.scoring import MEASURES

ROBUSTNESS_FILES = ('robustness.csv', 'robustness.md', 'robustness.png')
_IDENTITY = ('model', 'dataset', 'degradation', 'level')


def write_robustness(rows: list[dict], out_dir: Path, metric: str) -> list[Path]:
    """Write robustness.csv with every measure, and robustness.md and robustness.png with `metric`.

    A row has a model, dataset, degradation and level ('clean' and 'none' if undegraded), and its scores.
    """
    from mmcos.imaging.degradations import LEVELS  # here, as it would slow the start of `mmcos eval`

    severities = ('clean', *LEVELS)
    measures = [key for key in _distinct(key for row in rows for key in row) if key not in _IDENTITY]
    columns = [*_IDENTITY, *measures]
    table, page, plot = (Path(out_dir, name) for name in ROBUSTNESS_FILES)
    # Written first, so that a mistyped metric does not lose a long run.
    write_csv(table, [columns, *(map(row.get, columns) for row in rows)])
    if metric not in measures:
        raise MmcosError(f'no score is called {metric!r}; {table} has {", ".join(measures)}')

    heading = MEASURES[metric].heading if metric in MEASURES else metric
    scores = {tuple(row[key] for key in _IDENTITY): row.get(metric) for row in rows}
    models, datasets, degradations = (_distinct(row[key] for row in rows) for key in _IDENTITY[:3])
    degradations = [name for name in degradations if name != 'clean'] or ['clean']
    lines, grid = [], []
    for dataset in datasets:
        panels = []
        for degradation in degradations:
            conditions = [('clean', 'none'), *((degradation, level) for level in LEVELS)]
            points = {}
            for model in models:
                series = [scores.get((model, dataset, *condition)) for condition in conditions]
                if known := {x: y for x, y in enumerate(series) if y is not None}:
                    points[model] = (list(known), list(known.values()))
                    cells = [format_score(score, '-') for score in series]
                    lines.append([*map(escape_markdown, (dataset, degradation, model)), *cells])
            panels.append(Panel(f'{dataset}: {degradation}', 'Severity', heading, points, severities))
        grid.append(panels)
    markdown = markdown_table(['Dataset', 'Degradation', 'Model', *severities], lines, text_columns=3)
    return [
        table,
        write_text(page, f'{escape_markdown(heading)} by severity\n\n{markdown}'),
        write_bytes(plot, draw_panels(grid, share_y=True)),
    ]


def _distinct(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(names))
