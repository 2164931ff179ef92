import numpy as np
import pytest
from scipy import ndimage
from sklearn.metrics import roc_auc_score

from mmcos.errors import MmcosError
from mmcos.scoring.detection import calibrate
from mmcos.scoring.measures import IMAGE_MEASURES, score_image
from mmcos.scoring.summary import ScoreTotals

EMPTY, SQUARE = np.zeros((16, 16), bool), np.pad(np.ones((8, 8), bool), 4)


def totals_of(cases):
    totals = ScoreTotals()
    for case in cases:
        totals.add(score_image(*case))
    return totals


def flat(level):
    return np.full((16, 16), level, np.uint8)


@pytest.mark.parametrize('seed', range(12))
def test_objects_match_a_plain_loop(seed):
    rng = np.random.default_rng(seed)
    mask = ndimage.gaussian_filter(rng.normal(size=(40, 50)), (1, 3, 12)[seed % 3]) > 0.01
    prediction = rng.integers(0, 142, mask.shape, np.uint8)
    labels, count = ndimage.label(mask, np.ones((3, 3)))
    found = sum((prediction[labels == index + 1] >= 128).mean() >= 0.1 for index in range(count))
    score = score_image(prediction, mask)
    assert (score.objects, score.objects_found) == (count, found)


def test_auroc_matches_scikit_learn_with_ties():
    rng = np.random.default_rng(0)
    has_object = rng.random(60) < 0.4
    levels = rng.integers(120, 130, 60) + 3 * has_object
    summary = totals_of((flat(n), SQUARE if has else EMPTY) for n, has in zip(levels, has_object)).summary()
    assert summary['auroc'] == pytest.approx(roc_auc_score(has_object, levels))
    assert summary['objects_found'] == pytest.approx((levels[has_object] >= 128).mean())


def test_a_given_score_keeps_the_order_of_saturated_maps():
    assert totals_of([(flat(255), EMPTY), (flat(255), SQUARE)]).summary()['auroc'] == 0.5
    assert totals_of([(flat(255), EMPTY, 1 - 1e-9), (flat(255), SQUARE, 1 - 1e-12)]).summary()['auroc'] == 1


def test_counting_empty_images_punishes_false_alarms():
    objects = [(np.roll(SQUARE, shift, 0) * np.uint8(200), SQUARE) for shift in (1, 2)]
    plain = totals_of(objects).summary()
    assert 'auroc' not in plain
    assert totals_of(objects).counting_empty() == {name: plain[name] for name in IMAGE_MEASURES}
    counted = totals_of([*objects, (flat(127), EMPTY), (flat(0), EMPTY), (flat(128), EMPTY)]).counting_empty()
    for name in IMAGE_MEASURES:
        assert counted[name] == pytest.approx((2 * plain[name] + (1 if name in ('mae', 'ber') else 2)) / 5)
    assert totals_of([(flat(0), EMPTY)]).counting_empty()['dice'] == 1


@pytest.mark.parametrize(('sound', 'rate'), [(19, 0.05), (99, 0.05), (29, 0.2)])
def test_the_threshold_holds_its_rate_on_new_images(sound, rate):
    # With uniform scores, the true rates at a threshold are known exactly.
    rng = np.random.default_rng(0)
    has_object = np.arange(sound + 30) >= sound
    rates, covered = [], []
    for _ in range(150):
        chosen = calibrate(rng.random(sound + 30) ** np.where(has_object, 0.1, 1), has_object, rate)
        rates.append(1 - chosen.threshold)
        truths = (rates[-1], 1 - chosen.threshold**10)
        intervals = (chosen.false_alarms.interval, chosen.detections.interval)
        covered.append([low <= truth <= high for truth, (low, high) in zip(truths, intervals)])
    assert np.mean(rates) == pytest.approx(rate, abs=3 * np.std(rates) / np.sqrt(150))
    assert np.mean(covered, axis=0).min() > 0.92


@pytest.mark.parametrize(('objects', 'threshold'), [([], 50), ([10, 80], 50), ([40, 80], 30)])
def test_the_threshold_goes_below_the_usual_one_only_to_find_more(objects, threshold):
    chosen = calibrate([5] * 18 + [30] + objects, [False] * 19 + [True] * len(objects), 0.05, usual=50)
    assert chosen == (threshold, (0, 19), (sum(score > 30 for score in objects), len(objects)))


@pytest.mark.parametrize(
    ('sound', 'objects', 'rate', 'message'),
    [
        ([0.1] * 18, [0.9], 0.05, 'at least 19 empty photos'),
        ([], [0.9], 0.03, 'at least 33 empty photos'),
        ([0.1] * 19, [np.nan], 0.05, 'NaN'),
        ([0.1] * 19, [0.9], 5, 'between 0 and 1'),
    ],
)
def test_calibration_refuses(sound, objects, rate, message):
    with pytest.raises(MmcosError, match=message):
        calibrate(sound + objects, [False] * len(sound) + [True] * len(objects), rate)
