"""What is kept of each method on each dataset, for tables, intervals and the report."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from mmcos.scoring.folders import Sample
from mmcos.scoring.measures import CURVES, MEASURES, PEAKS, ImageScore
from mmcos.scoring.summary import ScoreTotals


@dataclass(frozen=True)
class SetResult:
    """One method on one dataset. The per-image fields cover the images that have an object."""

    summary: dict[str, float]
    curves: dict[str, np.ndarray]
    samples: list[Sample]
    object_shares: np.ndarray
    values: dict[str, np.ndarray]  # (images,) for each measure.
    peak_curves: dict[str, np.ndarray]  # (images, 256) for each of PEAKS.

    @classmethod
    def collect(cls, scored: Iterable[tuple[Sample, ImageScore]]) -> 'SetResult':
        totals = ScoreTotals()
        samples, shares = [], []
        values: dict[str, list[float]] = {name: [] for name in MEASURES}
        curves: dict[str, list[np.ndarray]] = {name: [] for name in PEAKS}
        for sample, score in scored:
            totals.add(score)
            if score.empty:
                continue
            samples.append(sample)
            shares.append(score.object_share)
            for name in MEASURES:
                values[name].append(score.values[name])
            for name, curve in PEAKS.items():
                curves[name].append(score.curves[CURVES.index(curve)].astype(np.float32))
        return cls(
            totals.summary(),
            totals.curves(),
            samples,
            np.array(shares),
            {name: np.array(column) for name, column in values.items()},
            {name: np.array(rows) for name, rows in curves.items()},
        )

    def weighted(self, measure: str, weights: np.ndarray) -> np.ndarray:
        """The set's score when each image counts as often as `weights`, (..., images), says."""
        weights = weights / weights.sum(axis=-1, keepdims=True)
        if measure in PEAKS:
            return (weights @ self.peak_curves[measure]).max(axis=-1)
        return weights @ self.values[measure]


# By dataset, then by method. A dataset's methods have the same images, in the same order.
Results = dict[str, dict[str, SetResult]]


def method_names(results: Results) -> list[str]:
    return list(next(iter(results.values())))
