"""Tables and a plot of score against the severity of a degradation, and the images that fail under it."""

from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from mmcos.errors import MmcosError
from mmcos.imaging.degradations import LEVELS
from mmcos.reports.pictures import draw_cases
from mmcos.reports.plots import Panel, draw_panels
from mmcos.reports.runs import RUN_COLUMNS, Section, SetRun, write_page
from mmcos.reports.tables import format_score
from mmcos.reports.text import escape_markdown, markdown_table, write_bytes, write_csv, write_text
from mmcos.scoring import IMAGE_MEASURES, MAIN_MEASURES, MEASURES, Judged, Worst

_SUMMARIES = ('robustness.csv', 'robustness.md', 'robustness.png')
IMAGES, PAGE = 'robustness_images.csv', 'robustness.html'
ROBUSTNESS_FILES = (*_SUMMARIES, IMAGES, PAGE)
_IDENTITY = ('model', 'dataset', 'degradation', 'level')


class Failures:
    """Takes each pass, a model's clean one first, and hands each image's scores to `write`."""

    def __init__(self, measure: str, count: int, write: Callable[[Iterable[object]], None]) -> None:
        self._measure = measure if measure in IMAGE_MEASURES else MAIN_MEASURES[0]
        self._count, self._write = count, write
        self._clean: dict[tuple[str, str], dict[str, Judged]] = {}
        self._sections: dict[tuple[str, str], Section] = {}
        write([*_IDENTITY, *RUN_COLUMNS])

    def worst_of(self, model: str, dataset: str) -> Worst:
        return Worst(self._measure, self._count, self._clean.get((model, dataset)))

    def add(self, row: dict, run: SetRun) -> None:
        """`row` is as for `write_robustness`."""
        model, dataset, degradation, level = identity = [row[key] for key in _IDENTITY]
        for image in run.rows():
            self._write([*identity, *image])
        if degradation == 'clean':
            self._clean[model, dataset] = {image.name: image for image in run.images}
            self._sections[model, dataset] = Section(f'{model} on {dataset}', {}, {})
        section, condition = self._sections[model, dataset], f'{degradation}, {level}'.removesuffix(', none')
        section.scores[condition], section.cases[condition] = row, draw_cases(run.worst, run.images)

    def write_page(self, path: Path, plot: bytes) -> Path:
        about = f"Under a degradation, only the images that it made worse are shown. {IMAGES} has every image's scores."
        return write_page(path, 'Robustness', about, list(self._sections.values()), plot)


def write_robustness(rows: list[dict], out_dir: Path, metric: str) -> list[Path]:
    """Write robustness.csv with every measure, and robustness.md and robustness.png with `metric`.

    A row has a model, dataset, degradation and level ('clean' and 'none' if undegraded), and its scores.
    """
    severities = ('clean', *LEVELS)
    measures = [key for key in _distinct(key for row in rows for key in row) if key not in _IDENTITY]
    columns = [*_IDENTITY, *measures]
    table, page, plot = (Path(out_dir, name) for name in _SUMMARIES)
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
                if any(score is not None for score in series):
                    points[model] = (range(len(series)), np.array(series, float))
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
