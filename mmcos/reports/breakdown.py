"""Scores of groups within a dataset: by object size, and by the class in a COD10K file's name."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mmcos.reports.tables import Column, mark_best
from mmcos.scoring.results import MethodResult

_SIZE_EDGES = (0.01, 0.05, 0.2)
_SIZES = ('under 1%', '1% to 5%', '5% to 20%', '20% and over')
# As in COD10K-CAM-1-Aquatic-7-Flounder-247.
_COD10K_NAME = re.compile(r'COD10K-CAM-\d+-([^-]+)-\d+-(.+)-\d+$')


class Group(NamedTuple):
    name: str
    images: int
    columns: list[Column]


def breakdowns(methods: dict[str, MethodResult], measures: Sequence[str]) -> dict[str, list[Group]]:
    """The groups that have images, under the name of each way of grouping that applies."""
    first = next(iter(methods.values())).runs[0]
    sizes = [_SIZES[index] for index in np.digitize(first.object_shares, _SIZE_EDGES)]
    matches = [_COD10K_NAME.search(sample.name) for sample in first.samples]
    super_classes = [match[1] if match else '' for match in matches]
    classes = [f'{match[1]}: {match[2]}' if match else '' for match in matches]
    groupings = {
        'object size': (sizes, [size for size in _SIZES if size in sizes]),
        'COD10K super-class': (super_classes, sorted(set(super_classes) - {''})),
        'COD10K class': (classes, sorted(set(classes) - {''})),
    }
    return {
        title: [_group(name, np.array(labels) == name, methods, measures) for name in names]
        for title, (labels, names) in groupings.items()
        if names
    }


def _group(
    name: str, members: np.ndarray, methods: dict[str, MethodResult], measures: Sequence[str]
) -> Group:
    columns = [
        mark_best(
            measure,
            {method: float(result.weighted(measure, members).mean()) for method, result in methods.items()},
        )
        for measure in measures
    ]
    return Group(name, int(members.sum()), columns)
