from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from mmcos.scoring.bootstrap import paired_intervals
from mmcos.scoring.folders import Sample
from mmcos.scoring.measures import MEASURES, ImageScore
from mmcos.scoring.results import SetResult


def result(scores, curves=None):
    """Every measure of an image gets the same score."""
    curves = np.zeros((len(scores), 256)) if curves is None else curves
    return SetResult.collect(
        (
            Sample('', Path(), Path()),
            ImageScore(dict.fromkeys(MEASURES, score), np.tile(curve, (4, 1)), 0.1, 0.1, 1.0, 1, 1),
        )
        for score, curve in zip(scores, curves)
    )


def interval(old, new, measure='s_measure', seed=0):
    (found,) = paired_intervals({'set': {'old': old, 'new': new}}, 'old', [measure], seed)
    return found


def test_a_gain_of_two_thousandths_is_told_from_noise():
    rng = np.random.default_rng(0)
    old = rng.uniform(0.5, 0.95, 200)
    jitter = stats.zscore(rng.normal(size=200))
    steady, erratic = (result(old + 0.002 + spread * jitter) for spread in (0.004, 0.05))
    found = interval(result(old), steady)
    expected = stats.ttest_rel(steady.values['s_measure'], old).confidence_interval()
    assert (found.difference, found.low, found.high) == pytest.approx((0.002, *expected), abs=5e-5)
    assert found.verdict == 'better'
    assert interval(result(old), steady, 'mae').verdict == 'worse'
    assert interval(steady, result(old), 'mae').verdict == 'better'
    assert interval(result(old), erratic).verdict == 'within noise'
    assert interval(steady, steady).verdict == 'within noise'


def test_max_measures_resample_the_curves_as_scipy_would():
    rng = np.random.default_rng(1)
    old, new = (
        np.exp(-(((np.arange(256) - rng.normal(128, spread, (40, 1))) / 60) ** 2)) for spread in (60, 30)
    )

    def gain(images):
        return new[images].mean(axis=0).max() - old[images].mean(axis=0).max()

    expected = stats.bootstrap([np.arange(40)], gain, n_resamples=3000, method='percentile', random_state=rng)
    found = interval(result(old.max(axis=1), old), result(new.max(axis=1), new), 'f_max')
    assert found.difference == pytest.approx(gain(np.arange(40)))
    assert (found.low, found.high) == pytest.approx(tuple(expected.confidence_interval), abs=0.01)


def test_the_seed_decides_the_interval_and_a_few_images_give_no_verdict():
    old, new = map(result, np.random.default_rng(2).random((2, 10)) + [[0], [1]])
    assert interval(old, new) == interval(old, new) != interval(old, new, seed=1)
    assert interval(old, new).verdict == 'too few images'
