"""The plot of detection rate against false alarms, with the calibrated threshold on it."""

from collections.abc import Sequence
from pathlib import Path

from mmcos.errors import MmcosError
from mmcos.reports.plots import COLOURS, encode, new_figure
from mmcos.reports.text import write_bytes
from mmcos.scoring.detection import Calibration, auroc, detection_curve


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
