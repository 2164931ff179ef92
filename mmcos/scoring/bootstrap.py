"""Paired bootstrap intervals for the difference between two methods."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mmcos.scoring.labels import LABELS
from mmcos.scoring.results import Results, SetResult

RESAMPLES = 5000
# With fewer images, percentile intervals are much too narrow to support a verdict.
MIN_IMAGES = 20
# Resamples are drawn in blocks, so that their weights stay small for any set.
_BLOCK = 100
_ROUNDING = 1e-9


class Interval(NamedTuple):
    """`difference` is the method's score minus the baseline's; `low` and `high` bound it at 95%."""

    dataset: str
    method: str
    baseline: str
    measure: str
    images: int
    difference: float
    low: float
    high: float

    @property
    def verdict(self) -> str:
        if self.images < MIN_IMAGES:
            return 'too few images'
        if self.low <= _ROUNDING and self.high >= -_ROUNDING:
            return 'within noise'
        return 'better' if (self.high < 0) == LABELS[self.measure].lower_is_better else 'worse'


def paired_intervals(
    results: Results, baseline: str, measures: Sequence[str], seed: int = 0
) -> list[Interval]:
    """Compare every other method with the baseline, resampling the same images for both."""
    intervals = []
    for dataset, methods in results.items():
        reference = methods[baseline]
        if not reference.samples or len(methods) == 1:
            continue
        drawn = _resampled(methods, measures, len(reference.samples), seed)
        for method, result in methods.items():
            for measure in measures if method != baseline else ():
                low, high = np.percentile(drawn[method, measure] - drawn[baseline, measure], [2.5, 97.5])
                difference = result.summary[measure] - reference.summary[measure]
                estimate = (len(result.samples), difference, float(low), float(high))
                intervals.append(Interval(dataset, method, baseline, measure, *estimate))
    return intervals


def _resampled(
    methods: dict[str, SetResult], measures: Sequence[str], images: int, seed: int
) -> dict[tuple[str, str], np.ndarray]:
    # A generator per dataset keeps its intervals the same whatever else is compared.
    rng = np.random.default_rng(seed)
    drawn = {(method, measure): np.empty(RESAMPLES) for method in methods for measure in measures}
    for start in range(0, RESAMPLES, _BLOCK):
        draws = rng.integers(images, size=(_BLOCK, images))
        weights = np.array([np.bincount(draw, minlength=images) for draw in draws], float)
        for (method, measure), scores in drawn.items():
            scores[start : start + _BLOCK] = methods[method].weighted(measure, weights)
    return drawn
