"""Panels of line plots, such as the curves of a comparison, with one line style for each method throughout."""

import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

from mmcos.log import printable
from mmcos.scoring import Comparison, MethodResult
from mmcos.scoring.levels import GREYS
from mmcos.scoring.measures import CURVES

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Okabe and Ito's colours, which stay apart for colour-blind readers.
COLOURS = ('#0072b2', '#d55e00', '#009e73', '#cc79a7', '#e69f00', '#56b4e9', '#000000')
_DASHES = ('-', '--', '-.', ':')
# Names are not formulas, and publishers refuse the default Type 3 fonts.
_STYLE = {'text.parse_math': False, 'text.usetex': False, 'pdf.fonttype': 42, 'font.size': 9}
_AXES = {'axes.grid': True, 'grid.alpha': 0.3, 'axes.spines.top': False, 'axes.spines.right': False}

_CURVE_PLOTS = (
    ('recall', 'precision', 'Recall', 'Precision'),
    ('threshold', 'f', 'Threshold', 'F-measure'),
    ('threshold', 'e', 'Threshold', 'E-measure'),
)


@dataclass(frozen=True)
class Panel:
    title: str
    x_label: str
    y_label: str
    lines: Mapping[str, tuple[ArrayLike, ArrayLike]]
    ticks: Sequence[str] = ()  # Names for x = 0, 1, ...; each point then gets a marker.


@contextmanager
def new_figure(width: float, height: float) -> Iterator['Figure']:
    """A figure of a size in inches. Our style holds only inside the block, so encode it there."""
    # Imported here, because it takes longer than scoring a small folder.
    from matplotlib import style
    from matplotlib.figure import Figure

    with style.context(['default', _STYLE, _AXES]), warnings.catch_warnings():
        warnings.filterwarnings('ignore', 'Glyph .* missing from')
        yield Figure((width, height), layout='constrained')


def encode(figure: 'Figure', file_format: str, dpi: int = 130) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=file_format, dpi=dpi)
    return buffer.getvalue()


def draw_panels(grid: Sequence[Sequence[Panel]], file_format: str = 'png', share_y: bool = False) -> bytes:
    """Render rows of panels over one legend. With `share_y`, a row has one scale."""
    names = list(dict.fromkeys(name for row in grid for panel in row for name in panel.lines))
    columns = len(grid[0])
    legend_columns = max(1, 56 * columns // (10 + max(map(len, names), default=0)))
    legend_height = 0.2 * (1 + len(names) // legend_columns)
    with new_figure(3.6 * columns, 2.9 * len(grid) + legend_height) as figure:
        cells = figure.subplots(len(grid), columns, squeeze=False, sharey='row' if share_y else False)
        handles = {}
        for axes, panel in zip(cells.flat, (panel for row in grid for panel in row)):
            for name, (x, y) in panel.lines.items():
                index = names.index(name)
                (handles[name],) = axes.plot(
                    x,
                    y,
                    color=COLOURS[index % len(COLOURS)],
                    linestyle=_DASHES[index % len(_DASHES)],
                    marker='o' if panel.ticks else '',
                    markersize=4,
                )
            axes.set(title=printable(panel.title), xlabel=panel.x_label, ylabel=panel.y_label)
            if panel.ticks:
                axes.set_xticks(range(len(panel.ticks)), panel.ticks)
        if names:
            labels = [printable(name) for name in handles]
            figure.legend(
                handles.values(), labels, loc='outside lower center', ncols=legend_columns, frameon=False
            )
        return encode(figure, file_format)


def curve_panels(dataset: str, methods: dict[str, MethodResult]) -> list[Panel]:
    """The three plots of a dataset; none if all its masks are empty."""
    curves = {
        method: {'threshold': GREYS, **result.curves} for method, result in methods.items() if result.curves
    }
    return [
        Panel(dataset, x_label, y_label, {method: (curve[x], curve[y]) for method, curve in curves.items()})
        for x, y, x_label, y_label in _CURVE_PLOTS
        if curves
    ]


def curve_rows(results: Comparison) -> Iterator[list]:
    yield ['dataset', 'method', 'threshold', *CURVES]
    for dataset, methods in results.items():
        for method, result in methods.items():
            for threshold, point in enumerate(zip(*result.curves.values())):
                yield [dataset, method, threshold, *map(float, point)]
