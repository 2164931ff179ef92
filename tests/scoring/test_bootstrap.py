from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from mmcos.scoring.bootstrap import paired_intervals
from mmcos.scoring.measures import IMAGE_MEASURES, ImageScore
from mmcos.scoring.results import MethodResult, SetResult
from mmcos.scoring.samples import Sample


def result(scores, curves=None):
    """Every measure of an image gets the same score."""
    curves = np.zeros((len(scores), 256)) if curves is None else curves
    return SetResult.collect(
        (
            Sample('', Path(), ()),
            ImageScore(dict.fromkeys(IMAGE_MEASURES, score), np.tile(curve, (4, 1)), 0.1, 0.1, 1.0, 1, 1),
        )
        for score, curve in zip(scores, curves)
    )


def interval(old, new, measure='s_measure', seed=0):
    (found,) = paired_intervals(
        {'set': {'old': MethodResult([old]), 'new': MethodResult([new])}}, 'old', [measure], seed
    )
    return found


def test_a_gain_of_two_thousandths_is_told_from_noise():
    rng = np.random.default_rng(0)
    old = rng.uniform(0.5, 0.95, 200)
    jitter = stats.zscore(rng.normal(size=200))
    steady, erratic = (result(old + 0.002 + spread * jitter) for spread in (0.004, 0.05))
    found = interval(result(old), steady)
    expected = stats.ttest_rel(steady.values['s_measure'], old).confidence_interval()
    assert (found.difference, found.low, found.high) == pytest.approx((0.002, *expected), abs=5e-5)
    assert found.verdict == 'better maps'
    assert interval(result(old), steady, 'mae').verdict == 'worse maps'
    assert interval(steady, result(old), 'mae').verdict == 'better maps'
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
    assert (found.high - found.low) / 2 == pytest.approx(
        stats.t.ppf(0.975, 39) * expected.standard_error, rel=0.06
    )


def test_the_seed_decides_the_interval_and_a_few_images_give_no_verdict():
    old, new = map(result, np.random.default_rng(2).random((2, 10)) + [[0], [1]])
    assert interval(old, new) == interval(old, new) != interval(old, new, seed=1)
    assert interval(old, new).verdict == 'too few images'


def simulate(runs, trials, seed_noise=0.01, image_noise=0.05, preference=0.0, gain=0.0, images=40):
    """The verdicts on two methods whose true scores differ by `gain`.

    A run has luck of its own, overall and on each image. With `preference`, each method also suits some images.
    """
    rng = np.random.default_rng(0)
    verdicts = []
    for _ in range(trials):
        difficulty = rng.uniform(0.5, 0.9, images)
        methods = {}
        for name, count, shift in zip(('old', 'new'), runs, (0, gain)):
            scores = difficulty + shift + rng.normal(0, preference, images)
            scores = (
                scores + rng.normal(0, seed_noise, (count, 1)) + rng.normal(0, image_noise, (count, images))
            )
            methods[name] = MethodResult(
                [
                    SetResult({'dice': run.mean()}, {}, [], [None] * images, None, {'dice': run}, {})
                    for run in scores
                ]
            )
        verdicts += [
            found.verdict for found in paired_intervals({'set': methods}, 'old', ['dice'], resamples=100)
        ]
    return np.array(verdicts)


@pytest.mark.parametrize('runs', [(2, 2), (3, 3), (5, 5), (1, 3)])
@pytest.mark.parametrize('noise', [{'seed_noise': 0.03}, {'seed_noise': 0}, {'preference': 0.15}])
def test_equal_methods_are_called_different_about_one_time_in_twenty(runs, noise):
    assert 0.015 < np.mean(simulate(runs, 500, **noise) != 'within noise') < 0.075


def test_a_real_gain_is_found_and_one_run_each_speaks_only_of_maps():
    assert np.mean(simulate((3, 3), 50, gain=0.06) == 'better') > 0.9
    assert set(simulate((1, 1), 50, seed_noise=0.03)) == {'better maps', 'worse maps', 'within noise'}


@pytest.mark.parametrize('runs', [2, 3, 5])
def test_where_images_agree_the_interval_is_students(runs):
    old, new = np.random.default_rng(runs).random((2, runs))
    methods = {
        name: MethodResult([result([x] * 20) for x in means]) for name, means in (('old', old), ('new', new))
    }
    (found,) = paired_intervals({'set': methods}, 'old', ['dice'])
    assert (found.low, found.high) == pytest.approx(tuple(stats.ttest_ind(new, old).confidence_interval()))
