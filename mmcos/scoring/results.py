"""What is kept of each method on each dataset, for tables, intervals and the report."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mmcos.scoring.measures import CURVES, IMAGE_MEASURES, MEASURES, ImageScore
from mmcos.scoring.mistakes import Judged
from mmcos.scoring.samples import Sample
from mmcos.scoring.summary import ScoreTotals


@dataclass(frozen=True)
class SetResult:
    """One run on one dataset. But for `images`, the per-image fields cover the images that have an object."""

    summary: dict[str, float]
    curves: dict[str, np.ndarray]
    images: list[Judged]  # Without their curves.
    samples: list[Sample]
    object_shares: np.ndarray
    values: dict[str, np.ndarray]  # (images,) for each measure.
    peak_curves: dict[str, np.ndarray]  # (images, 256) for each measure that is a peak.

    @classmethod
    def collect(cls, scored: Iterable[tuple[Sample, ImageScore]]) -> 'SetResult':
        totals = ScoreTotals()
        images, samples, shares = [], [], []
        values: dict[str, list[float]] = {name: [] for name in IMAGE_MEASURES}
        curves: dict[str, list[np.ndarray]] = {name: [] for name in values if MEASURES[name].peak_of}
        for sample, score in scored:
            totals.add(score)
            images.append(Judged(sample.name, replace(score, curves=np.empty(0)), score.score))
            if score.empty:
                continue
            samples.append(sample)
            shares.append(score.object_share)
            for name in IMAGE_MEASURES:
                values[name].append(score.values[name])
            for name, rows in curves.items():
                rows.append(score.curves[CURVES.index(MEASURES[name].peak_of)].astype(np.float32))
        return cls(
            totals.summary(),
            totals.curves(),
            images,
            samples,
            np.array(shares),
            {name: np.array(column) for name, column in values.items()},
            {name: np.array(rows) for name, rows in curves.items()},
        )

    def weighted(self, measure: str, weights: np.ndarray) -> np.ndarray:
        """The set's score when each image counts as often as `weights`, (..., images), says."""
        weights = weights / weights.sum(axis=-1, keepdims=True)
        if measure in self.peak_curves:
            return (weights @ self.peak_curves[measure]).max(axis=-1)
        return weights @ self.values[measure]


@dataclass(frozen=True)
class MethodResult:
    """Every run of one method on one dataset."""

    runs: list[SetResult]

    @cached_property
    def summary(self) -> dict[str, float]:
        """Means over the runs. The counts of images, which all runs share, stay whole numbers."""
        return {
            name: value if isinstance(value, int) else float(self.by_run(name).mean())
            for name, value in self.runs[0].summary.items()
        }

    @cached_property
    def spread(self) -> dict[str, float]:
        """Sample standard deviations over the runs; none for a single run."""
        return {name: float(self.by_run(name).std(ddof=1)) for name in self.summary if len(self.runs) > 1}

    @cached_property
    def curves(self) -> dict[str, np.ndarray]:
        return {
            name: np.mean([run.curves[name] for run in self.runs], axis=0) for name in self.runs[0].curves
        }

    def by_run(self, measure: str) -> np.ndarray:
        return np.array([run.summary[measure] for run in self.runs])

    def by_image(self, measure: str) -> np.ndarray:
        return np.mean([run.values[measure] for run in self.runs], axis=0)

    def weighted(self, measure: str, weights: np.ndarray) -> np.ndarray:
        """`SetResult.weighted` for each run, as (runs, ...)."""
        return np.array([run.weighted(measure, weights) for run in self.runs])

    def middle_run(self, measure: str) -> int:
        """The run to take pictures from: the median, or the worse of two, as the best would flatter the method."""
        if measure not in self.summary:
            return 0
        return int(np.argsort(MEASURES[measure].sign * self.by_run(measure))[(len(self.runs) - 1) // 2])


# By dataset, then by method. A dataset's runs all have the same images, in the same order.
Comparison = dict[str, dict[str, MethodResult]]


def winners(methods: Mapping[str, MethodResult], measure: str) -> list[str]:
    """For each image with an object, the method whose mean over its runs is best. Empty for a tie."""
    scores = MEASURES[measure].sign * np.round([result.by_image(measure) for result in methods.values()], 9)
    names, is_best = list(methods), scores == scores.max(axis=0)
    return [names[column.argmax()] if column.sum() == 1 else '' for column in is_best.T]


def method_names(results: Comparison) -> list[str]:
    return list(next(iter(results.values())))
