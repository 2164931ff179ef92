"""Panels of line plots, such as the curves of a comparison, with one line style for each method throughout."""

import io
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

from mmcos.errors import MmcosError
from mmcos.imaging.fonts import drawable, main_font
from mmcos.reports.text import write_bytes
from mmcos.scoring import Comparison, MethodResult
from mmcos.scoring.detection import Calibration, auroc, detection_curve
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

# With more, the text is too small once the figure is as wide as a laptop's screen.
_MOST_COLUMNS = 3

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
    lines: Mapping[str, tuple[ArrayLike, ArrayLike]]  # A line breaks at a NaN.
    ticks: Sequence[str] = ()  # Names for x = 0, 1, ...; each point then gets a marker.


@contextmanager
def new_figure(width: float, height: float, names: str = '') -> Iterator['Figure']:
    """A figure of a size in inches. Our style holds only inside the block, so encode it there.

    `names` holds the users' text that it will show, for which it gets the fonts.
    """
    # Imported here, because it takes longer than scoring a small folder.
    from matplotlib import font_manager, style
    from matplotlib.figure import Figure

    families = ['DejaVu Sans']
    for file in sorted(set(drawable(names)[1]) - {main_font()}):
        font_manager.fontManager.addfont(file)
        families.append(font_manager.get_font(file).family_name)
    # matplotlib embeds fonts such as Noto Sans CJK as TrueType, which they are not. Type 3 holds any outline.
    fonts = {'font.family': families, 'pdf.fonttype': 3} if len(families) > 1 else {}
    with style.context(['default', _STYLE, _AXES, fonts]):
        yield Figure((width, height), layout='constrained')


def encode(figure: 'Figure', file_format: str, dpi: int = 130) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=file_format, dpi=dpi)
    return buffer.getvalue()


def draw_panels(grid: Sequence[Sequence[Panel]], file_format: str = 'png', share_y: bool = False) -> bytes:
    """Render rows of panels under one legend. A long row wraps, and with `share_y` it has one scale."""
    names = list(dict.fromkeys(name for row in grid for panel in row for name in panel.lines))
    text = ''.join([*names, *(panel.title for row in grid for panel in row)])
    lines = math.ceil(len(grid[0]) / _MOST_COLUMNS)  # that a row takes
    rows, columns = lines * len(grid), math.ceil(len(grid[0]) / lines)
    legend_columns = max(1, 56 * columns // (10 + max(map(len, names), default=0)))
    legend_height = 0.2 * (1 + len(names) // legend_columns)
    with new_figure(3.6 * columns, 2.9 * rows + legend_height, text) as figure:
        handles = {}
        for row, place, panel in ((r, p, panel) for r, own in enumerate(grid) for p, panel in enumerate(own)):
            axes = figure.add_subplot(rows, columns, row * lines * columns + place + 1)
            if share_y and place:
                axes.sharey(figure.axes[-2])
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
            axes.set(title=drawable(panel.title)[0], xlabel=panel.x_label, ylabel=panel.y_label)
            if panel.ticks:
                axes.set_xticks(range(len(panel.ticks)), panel.ticks)
                axes.set_xlim(-0.2, len(panel.ticks) - 0.8)
        if names:
            labels = [drawable(name)[0] for name in handles]
            figure.legend(
                handles.values(), labels, loc='outside upper center', ncols=legend_columns, frameon=False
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


def check_curve(path: Path) -> None:
    if path.suffix.lower() not in ('.png', '.pdf'):
        raise MmcosError(f'{path} must end in .png or .pdf.')


def write_curve(
    path: Path, scores: Sequence[float], has_object: Sequence[bool], calibration: Calibration
) -> Path:
    """Write a PNG or a PDF, as the suffix of `path` says."""
    threshold, false_alarms, detections = calibration
    x, y = false_alarms.rate, detections.rate
    with new_figure(4.8, 4.2) as figure:
        axes = figure.subplots()
        area = auroc(scores, has_object)
        axes.plot(*detection_curve(scores, has_object), color=COLOURS[0], label=f'AUROC {area:.3f}')
        point = f'{y:.1%} found at {x:.1%} false alarms,\nwith 95% intervals'
        axes.plot(x, y, 'o', color=COLOURS[1], label=point)
        axes.hlines(y, *false_alarms.interval, color=COLOURS[1])
        axes.vlines(x, *detections.interval, color=COLOURS[1])
        axes.set(
            title=f'Threshold {threshold:g}',
            xlabel=f'False alarms, of {false_alarms.images:,} empty photos',
            ylabel=f'Found, of {detections.images:,} photos with an object',
        )
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter('{x:.0%}')
        axes.legend(loc='lower right')
        return write_bytes(path, encode(figure, path.suffix[1:]))
