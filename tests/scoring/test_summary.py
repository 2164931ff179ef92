import json

import numpy as np
import pytest

from mmcos.scoring.measures import score_image
from mmcos.scoring.summary import ScoreTotals
from tests.scoring.samples import blobs, noisy, reference_scores

EMPTY = np.zeros((10, 10), bool)


def total(pairs):
    totals = ScoreTotals()
    for pair in pairs:
        totals.add(score_image(*pair))
    return totals


def test_means_match_pysodmetrics_and_leave_out_empty_scenes():
    rng = np.random.default_rng(0)
    masks = [blobs(rng, (40, 30 + 5 * i)) for i in range(6)]
    pairs = [(noisy(rng, mask, noise=10 * i), mask) for i, mask in enumerate(masks)]
    values, curves = reference_scores(pairs)
    assert total(pairs).summary() == pytest.approx(
        {**values, 'found_rate': 1, 'images': 6, 'empty_images': 0}, abs=1e-6
    )

    totals = total([*pairs, (noisy(rng, EMPTY), EMPTY)])
    assert {name: totals.summary()[name] for name in values} == pytest.approx(values, abs=1e-6)
    assert (totals.images, totals.empty_images) == (7, 1)
    np.testing.assert_allclose(list(totals.curves().values()), curves, atol=1e-6)


def test_false_alarms_are_counted_without_stretching():
    diagonal = np.eye(10, dtype=np.uint8)
    summary = total((diagonal * level, EMPTY) for level in (0, 3, 127, 128)).summary()
    assert summary == {'images': 4, 'empty_images': 4, 'false_alarm_rate': 0.25, 'false_alarm_area': 0.025}
    json.dumps(summary, allow_nan=False)


def test_no_images_have_no_means():
    assert ScoreTotals().summary() == {'images': 0, 'empty_images': 0}


def test_alarms_and_finds_follow_the_marked_pixels_and_dice_does_not():
    spot, nothing = np.eye(4, dtype=bool), np.zeros((4, 4), bool)
    totals = ScoreTotals()
    for mask, marked in ((spot, spot), (spot, nothing), (spot, None), (nothing, nothing)):
        totals.add(score_image(spot * np.uint8(255), mask, marked=marked))
    summary = totals.summary()
    assert summary['found_rate'] == summary['objects_found'] == 2 / 3
    assert (summary['false_alarm_rate'], summary['dice']) == (0, 1)
