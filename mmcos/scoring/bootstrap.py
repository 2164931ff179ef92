"""Intervals for the difference between two methods, over both the test images and the training runs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mmcos.scoring.measures import MEASURES
from mmcos.scoring.results import Comparison, MethodResult

RESAMPLES = 5000
# With fewer images, resampling them says too little to support a verdict.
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
    runs: int
    baseline_runs: int
    difference: float
    low: float
    high: float

    @property
    def covers_runs(self) -> bool:
        return max(self.runs, self.baseline_runs) > 1

    @property
    def verdict(self) -> str:
        if self.images < MIN_IMAGES:
            return 'too few images'
        if self.low <= _ROUNDING and self.high >= -_ROUNDING:
            return 'within noise'
        way = 'better' if self.difference * MEASURES[self.measure].sign > 0 else 'worse'
        # One run each cannot tell a better method from a lucky seed.
        return way if self.covers_runs else f'{way} maps'


class _Scores(NamedTuple):
    """One method at one measure."""

    observed: np.ndarray  # (runs,)
    resampled: np.ndarray  # (runs, resamples)


def paired_intervals(
    results: Comparison, baseline: str, measures: Sequence[str], seed: int = 0, resamples: int = RESAMPLES
) -> list[Interval]:
    """Compare every other method with the baseline, resampling the same images for every run of both."""
    intervals = []
    for dataset, methods in results.items():
        images = len(methods[baseline].runs[0].samples)
        if images < 2 or len(methods) == 1:
            continue
        scores = _resample(methods, measures, images, seed, resamples)
        for method in methods:
            for measure in measures if method != baseline else ():
                new, old = scores[method, measure], scores[baseline, measure]
                counts = images, len(new.observed), len(old.observed)
                difference = float(new.observed.mean() - old.observed.mean())
                margin = _margin(new, old, images)
                estimate = difference, difference - margin, difference + margin
                intervals.append(Interval(dataset, method, baseline, measure, *counts, *estimate))
    return intervals


def _margin(new: _Scores, old: _Scores, images: int) -> float:
    """Half of the interval's width. Runs are too few to resample, so their part comes from Student's t."""
    from scipy.special import stdtrit

    image_variance = np.var(new.resampled.mean(axis=0) - old.resampled.mean(axis=0))
    run_margin = 0.0
    if repeated := [side for side in (new, old) if len(side.observed) > 1]:
        runs = np.array([len(side.observed) for side in repeated])
        # A method with one run is taken to vary as much as the other does.
        weights = 1 / runs + (len(repeated) == 1)
        freedom = weights.sum() ** 2 / (weights**2 / (runs - 1)).sum()
        run_variance = weights @ [side.observed.var(ddof=1) for side in repeated]
        run_margin = stdtrit(freedom, 0.975) * np.sqrt(run_variance)
        # A run's luck on single images shows in both variances, and must count once.
        image_variance -= weights @ [_luck(side) for side in repeated]
    image_margin = stdtrit(images - 1, 0.975) * np.sqrt(max(image_variance, 0) * images / (images - 1))
    return float(np.hypot(run_margin, image_margin))


def _luck(side: _Scores) -> float:
    """The variance that the choice of images gives to one run's distance from the method's own score."""
    deviations = side.resampled - side.resampled.mean(axis=0)
    return deviations.var(axis=1).sum() / (len(deviations) - 1)


def _resample(
    methods: dict[str, MethodResult], measures: Sequence[str], images: int, seed: int, resamples: int
) -> dict[tuple[str, str], _Scores]:
    # A generator per dataset keeps its intervals the same whatever else is compared.
    rng = np.random.default_rng(seed)
    scores = {
        (method, measure): _Scores(result.by_run(measure), np.empty((len(result.runs), resamples)))
        for method, result in methods.items()
        for measure in measures
    }
    for start in range(0, resamples, _BLOCK):
        draws = rng.integers(images, size=(min(_BLOCK, resamples - start), images))
        weights = np.array([np.bincount(draw, minlength=images) for draw in draws], float)
        for (method, measure), side in scores.items():
            side.resampled[:, start : start + _BLOCK] = methods[method].weighted(measure, weights)
    return scores
