"""Panels of line plots, with one line style for each method throughout."""

import io
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from numpy.typing import ArrayLike

from mmcos.files import atomic_path
from mmcos.log import printable

# Okabe and Ito's colours, which stay apart for colour-blind readers.
_COLOURS = ('#0072b2', '#d55e00', '#009e73', '#cc79a7', '#e69f00', '#56b4e9', '#000000')
_DASHES = ('-', '--', '-.', ':')
# Names are not formulas, and publishers refuse the default Type 3 fonts.
_STYLE = {'text.parse_math': False, 'text.usetex': False, 'pdf.fonttype': 42, 'font.size': 9}


@dataclass(frozen=True)
class Panel:
    title: str
    x_label: str
    y_label: str
    lines: Mapping[str, tuple[ArrayLike, ArrayLike]]
    ticks: Sequence[str] = ()  # Names for x = 0, 1, ...; each point then gets a marker.


def draw(grid: Sequence[Sequence[Panel]], file_format: str = 'png', share_y: bool = False) -> bytes:
    """Render rows of panels over one legend. With `share_y`, a row has one scale."""
    # Imported here, because it takes longer than scoring a small folder.
    from matplotlib import style
    from matplotlib.figure import Figure

    names = list(dict.fromkeys(name for row in grid for panel in row for name in panel.lines))
    columns = len(grid[0])
    legend_columns = max(1, 56 * columns // (10 + max(map(len, names), default=0)))
    legend_height = 0.2 * (1 + len(names) // legend_columns)
    with style.context(['default', _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings('ignore', 'Glyph .* missing from')
        figure = Figure((3.6 * columns, 2.9 * len(grid) + legend_height), layout='constrained')
        cells = figure.subplots(len(grid), columns, squeeze=False, sharey='row' if share_y else False)
        handles = {}
        for axes, panel in zip(cells.flat, (panel for row in grid for panel in row)):
            for name, (x, y) in panel.lines.items():
                index = names.index(name)
                (handles[name],) = axes.plot(
                    x,
                    y,
                    color=_COLOURS[index % len(_COLOURS)],
                    linestyle=_DASHES[index % len(_DASHES)],
                    marker='o' if panel.ticks else '',
                    markersize=4,
                )
            axes.set(title=printable(panel.title), xlabel=panel.x_label, ylabel=panel.y_label)
            if panel.ticks:
                axes.set_xticks(range(len(panel.ticks)), panel.ticks)
            axes.grid(alpha=0.3)
            axes.spines[['top', 'right']].set_visible(False)
        if names:
            labels = [printable(name) for name in handles]
            figure.legend(
                handles.values(), labels, loc='outside lower center', ncols=legend_columns, frameon=False
            )
        buffer = io.BytesIO()
        figure.savefig(buffer, format=file_format, dpi=130)
    return buffer.getvalue()


def write_plot(path: Path, grid: Sequence[Sequence[Panel]], share_y: bool = False) -> Path:
    with atomic_path(path) as partial:
        partial.write_bytes(draw(grid, path.suffix[1:], share_y))
    return path
