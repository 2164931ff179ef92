import json
import pickle

import cv2
import numpy as np
import pytest
from PIL import Image

from mmcos.scoring.levels import count_levels
from mmcos.scoring.measures import IMAGE_MEASURES, score_image
from mmcos.scoring.summary import ScoreTotals
from tests.scoring.samples import blobs, noisy, reference_scores

MASKS = {
    'blobs': blobs,
    'speckle': lambda rng, shape: rng.random(shape) < rng.choice([0.01, 0.1, 0.5, 0.97]),
    'lattice': lambda rng, shape: (np.indices(shape) % rng.integers(2, 9) == 0).all(axis=0),
    'empty': lambda rng, shape: np.zeros(shape, bool),
    'full': lambda rng, shape: np.ones(shape, bool),
    'one pixel': lambda rng, shape: one_pixel(rng, shape),
}
PREDICTIONS = {
    'noisy': noisy,
    'uniform': lambda rng, mask: rng.integers(0, 256, mask.shape),
    'narrow': lambda rng, mask: rng.integers(0, rng.integers(2, 60), mask.shape) + rng.integers(190),
    'constant': lambda rng, mask: np.full(mask.shape, rng.choice([0, 255, *rng.integers(0, 256, 4)])),
    'perfect': lambda rng, mask: mask * 255,
    'inverted': lambda rng, mask: ~mask * 255,
    'one pixel': lambda rng, mask: one_pixel(rng, mask.shape) * 200,
    'plateau': lambda rng, mask: np.where(mask, rng.integers(0, 256, mask.shape), rng.integers(256)),
}


def one_pixel(rng, shape):
    mask = np.zeros(shape, bool)
    mask.flat[rng.integers(mask.size)] = True
    return mask


def assert_matches_reference(prediction, mask):
    score = score_image(prediction, mask)
    values, curves = reference_scores([(prediction, mask)])
    if np.isnan(values['s_measure']):
        # The reference has no answer when the centroid is in the last row or column.
        assert 0 <= score.values['s_measure'] <= 1
        values['s_measure'] = score.values['s_measure']
    assert score.values == pytest.approx(values, abs=1e-6, rel=0)
    np.testing.assert_allclose(score.curves, curves, atol=1e-6, rtol=0)


@pytest.mark.parametrize('mask_kind', MASKS)
@pytest.mark.parametrize('prediction_kind', PREDICTIONS)
def test_each_image_matches_pysodmetrics(mask_kind, prediction_kind):
    rng = np.random.default_rng(list((mask_kind + prediction_kind).encode()))
    for shape in [(1, 9), (9, 1), (2, 2), (3, 330), *rng.integers(3, 90, (8, 2))]:
        mask = MASKS[mask_kind](rng, tuple(shape))
        assert_matches_reference(PREDICTIONS[prediction_kind](rng, mask).astype(np.uint8), mask)


def test_levels_that_tie_with_the_adaptive_threshold():
    rng = np.random.default_rng(0)
    for _ in range(150):
        prediction = (rng.integers(0, 6, (3, 4)) ** 2 // 5 * rng.integers(1, 50)).astype(np.uint8)
        assert_matches_reference(prediction, rng.random((3, 4)) < 0.4)


@pytest.mark.parametrize('shape', [(500, 600), (24, 9000), (9000, 24)])
def test_false_alarms_far_from_the_object(shape):
    rng = np.random.default_rng(1)
    mask = np.zeros(shape, bool)
    mask[2:12, 3:14] = True
    mask[-20:, -20:] = rng.random((20, 20)) < 0.2
    assert_matches_reference(noisy(rng, mask), mask)


def test_false_alarms_just_beyond_the_region_that_is_measured():
    mask = np.zeros((30, 300), bool)
    mask[:, :4] = True
    prediction = mask.astype(np.uint8) * 255
    prediction[:, 104:108] = 255
    assert_matches_reference(prediction, mask)


@pytest.mark.parametrize('folder', ['cod10k-sample/GT_Object', 'polyp/TestDataset/Kvasir/masks'])
def test_real_masks_match_pysodmetrics(real_data, folder):
    rng = np.random.default_rng(2)
    for path in sorted((real_data / folder).iterdir())[:4]:
        mask = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) > 128
        assert_matches_reference(noisy(rng, mask), mask)


def test_matches_the_matlab_toolbox(real_data):
    folder = real_data / 'metric-reference'
    totals = ScoreTotals()
    for path in (folder / 'GT').iterdir():
        prediction = cv2.imread(str(folder / 'SINet' / path.name), cv2.IMREAD_GRAYSCALE)
        totals.add(score_image(prediction, cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) > 128))
    expected = json.loads((folder / 'expected.json').read_text())
    assert {name: totals.summary()[name] for name in expected} == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize('shape', [(1, 1), (5, 5)])
def test_a_perfect_map_of_the_last_pixel_scores_one(shape):
    mask = np.zeros(shape, bool)
    mask[-1, -1] = True
    values = score_image(mask.astype(np.uint8) * 255, mask).values
    assert values['s_measure'] == pytest.approx(1)
    assert values['e_max'] == pytest.approx(1, abs=0.05)


def test_a_prediction_of_another_size_is_resized():
    rng = np.random.default_rng(3)
    mask = blobs(rng, (60, 90))
    small = noisy(rng, mask[::2, ::3])
    expected, _ = reference_scores([(cv2.resize(small, (90, 60)), mask)])
    assert score_image(small, mask).values == pytest.approx(expected, abs=1e-6)


def test_memory_layout_does_not_matter_and_inputs_are_untouched():
    rng = np.random.default_rng(4)
    mask = blobs(rng, (40, 50))
    prediction = noisy(rng, mask)
    prediction.flags.writeable = mask.flags.writeable = False
    expected = score_image(prediction, mask).values
    assert score_image(np.asfortranarray(prediction), np.asfortranarray(mask)).values == expected
    assert score_image(prediction, np.asarray(Image.fromarray(mask))).values == expected


def test_a_score_is_small_and_survives_pickling():
    mask = np.eye(300, dtype=bool)
    data = pickle.dumps(score_image(mask.astype(np.uint8), mask))
    assert len(data) < 10_000
    assert tuple(pickle.loads(data).values) == IMAGE_MEASURES


@pytest.mark.parametrize('dtypes', [(np.float32, bool), (np.uint8, np.uint8)])
def test_other_types_are_refused(dtypes):
    with pytest.raises(ValueError, match='uint8 prediction'):
        score_image(*(np.ones((4, 4), dtype) for dtype in dtypes))


def test_counts_stay_exact_beyond_float32():
    assert count_levels(np.zeros((4099, 4099), np.uint8))[0] == 4099**2


@pytest.mark.slow
def test_36_megapixels_match_pysodmetrics():
    rng = np.random.default_rng(5)
    mask = blobs(rng, (4912, 7360))
    assert_matches_reference(noisy(rng, mask), mask)
