"""Tiles, objects and scores, against plain loops and reference libraries."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from pycocotools.coco import COCO
from scipy import ndimage

from mmcos.errors import MmcosError
from mmcos.imaging.resizing import resize_map
from mmcos.inference import Maps, Prediction
from mmcos.inference.tables import decide, write_tables
from mmcos.inference.tiles import run_in_tiles


def blobs(seed, shape=(40, 56)):
    logits = 12 * ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 1.2)
    return Prediction(Maps(logits.astype(np.float32)[..., None]), shape)


@pytest.mark.parametrize('size', [(20, 20), (32, 32), (33, 100), (150, 17), (97, 131)])
def test_tiles_of_a_local_function_give_the_whole_photos_result(size):
    photo, batches = np.random.default_rng(0).integers(256, size=(*size, 3), dtype=np.uint8), []

    def run(tiles):
        batches.append(tiles.shape)
        return Maps(tiles[..., :1] / np.float32(10), tiles / np.float32(255))

    maps = run_in_tiles(photo, (32, 32), run, batch_size=4)
    np.testing.assert_allclose(maps.logits, photo[..., :1] / 10, atol=1e-4)
    np.testing.assert_allclose(maps.restored, photo / 255, atol=1e-5)
    assert all(shape[0] <= 4 and shape[1:] == (32, 32, 3) for shape in batches)


def test_tiles_that_disagree_leave_no_seam():
    rng = np.random.default_rng(0)

    def run(tiles):
        return Maps(np.ones((*tiles.shape[:3], 1), np.float32) * rng.integers(2, size=(len(tiles), 1, 1, 1)))

    logits = run_in_tiles(np.zeros((900, 700, 3), np.uint8), (224, 224), run, 4).logits[..., 0]
    assert np.ptp(logits) > 0.99 and max(np.abs(np.diff(logits, axis=axis)).max() for axis in (0, 1)) < 0.05


@pytest.mark.parametrize('corners', [False, True])
def test_maps_are_resized_as_torch_resizes_them(corners):
    values = blobs(0).logits
    expected = torch.nn.functional.interpolate(
        torch.tensor(values)[None, None], (93, 31), mode='bilinear', align_corners=corners
    )
    np.testing.assert_allclose(resize_map(values, (93, 31), corners), expected[0, 0], atol=1e-3)


@pytest.mark.parametrize(('threshold', 'min_area'), [(0.5, 0), (0.9, 0), (0.7, 12)])
def test_objects_are_the_regions_that_scipy_finds(threshold, min_area):
    prediction = replace(blobs(1), threshold=threshold, min_area=min_area)
    labels, count = ndimage.label(prediction.probability > threshold, np.ones((3, 3)))
    regions = [labels == n for n in range(1, count + 1) if (labels == n).sum() >= min_area]
    regions.sort(key=lambda region: -prediction.logits[region].max())
    assert len(regions) == len(prediction.objects) > 2 and np.array_equal(prediction.mask, np.any(regions, 0))
    for region, found in zip(regions, prediction.objects):
        y, x = np.nonzero(region)
        assert (found.area, found.box) == (len(x), (x.min(), y.min(), np.ptp(x) + 1, np.ptp(y) + 1))
        assert found.centre == pytest.approx((x.mean() + 0.5, y.mean() + 0.5))
        assert found.confidence == pytest.approx(prediction.probability[region].max())


@pytest.mark.parametrize('min_area', [0, 5, 60])
@pytest.mark.parametrize('seed', range(3))
def test_an_object_is_found_exactly_when_the_score_is_above_the_threshold(seed, min_area):
    prediction = replace(blobs(seed), min_area=min_area)
    assert not replace(prediction, threshold=prediction.score).objects
    assert replace(prediction, threshold=prediction.score - 1e-6).objects


def test_scores_keep_their_order_where_probabilities_round_to_one():
    high, higher = (Prediction(Maps(np.full((2, 2, 1), logit, np.float32)), (2, 2)) for logit in (20, 21))
    assert high.probability.min() == 1 and high.score < higher.score < 1
    assert (
        replace(higher, threshold=high.score).mask.all()
        and not replace(high, threshold=high.score).mask.any()
    )


@pytest.mark.parametrize(
    'settings', [dict(threshold=0), dict(threshold=128), dict(threshold=np.nan), dict(min_area=-1)]
)
def test_a_meaningless_decision_is_refused(settings):
    with pytest.raises(MmcosError):
        replace(blobs(0), **settings)


def test_pycocotools_reads_back_the_masks_holes_and_hairlines_included(tmp_path):
    ring = np.full((40, 56, 1), -1, np.float32)
    ring[5:20, 5:20], ring[9:12, 9:15], ring[30, 3:50] = 1, -1, 1
    predictions = [blobs(0), replace(blobs(1), threshold=0.1), Prediction(Maps(ring), (40, 56))]
    decisions = [decide(prediction, tmp_path / 'x', f'={n}.jpg') for n, prediction in enumerate(predictions)]
    write_tables(decisions, *(tmp_path / name for name in ('images.csv', 'objects.csv', 'objects.json')))
    coco = COCO(tmp_path / 'objects.json')
    for image, prediction in enumerate(predictions, 1):
        mask = np.any([coco.annToMask(one) for one in coco.imgToAnns[image]], 0)
        assert (mask != prediction.mask).mean() < (0.01 if image == 2 else 1e-9)
    assert str(tmp_path) not in json.dumps(coco.dataset)
