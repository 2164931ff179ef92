"""Precision-recall, F and E curves of several methods."""

from collections.abc import Iterator

from mmcos.reports.plots import Panel
from mmcos.scoring.levels import GREYS
from mmcos.scoring.measures import CURVES
from mmcos.scoring.results import MethodResult, Results

_PLOTS = (
    ('recall', 'precision', 'Recall', 'Precision'),
    ('threshold', 'f', 'Threshold', 'F-measure'),
    ('threshold', 'e', 'Threshold', 'E-measure'),
)


def curve_panels(dataset: str, methods: dict[str, MethodResult]) -> list[Panel]:
    """The three plots of a dataset; none if all its masks are empty."""
    curves = {
        method: {'threshold': GREYS, **result.curves} for method, result in methods.items() if result.curves
    }
    return [
        Panel(dataset, x_label, y_label, {method: (curve[x], curve[y]) for method, curve in curves.items()})
        for x, y, x_label, y_label in _PLOTS
        if curves
    ]


def curve_rows(results: Results) -> Iterator[list]:
    yield ['dataset', 'method', 'threshold', *CURVES]
    for dataset, methods in results.items():
        for method, result in methods.items():
            for threshold, point in enumerate(zip(*result.curves.values())):
                yield [dataset, method, threshold, *map(float, point)]
