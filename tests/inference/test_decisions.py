"""Tiles, objects and scores, against plain loops and reference libraries."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from pycocotools import mask as coco_masks
from pycocotools.coco import COCO
from scipy import ndimage

from mmcos.errors import MmcosError
from mmcos.imaging.overlay import overlay
from mmcos.imaging.resizing import resize_map
from mmcos.inference import Maps, Prediction, objects
from mmcos.inference.findings import of_photo
from mmcos.inference.tables import tabulate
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


@pytest.mark.parametrize('width', [33, 64, 96, 130])
def test_no_pixel_is_judged_only_from_the_edge_of_a_tile(width):
    def run(tiles):
        return Maps(np.tile(np.float32([1, 1, *[0] * 28, 1, 1])[:, None], (len(tiles), 32, 1, 1)))

    from_edges = run_in_tiles(np.zeros((32, width, 3), np.uint8), (32, 32), run, 4).logits
    assert from_edges[:, 4:-4].max() < 0.1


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


def hills(*spots, shape=(120, 160)):
    """Round hills of logits, each given as (x, y, radius at probability 0.5, peak)."""
    y, x = np.indices(shape)
    logits = np.max([peak * (1 - np.hypot(x - at, y - down) / radius) for at, down, radius, peak in spots], 0)
    return Prediction(Maps(logits.clip(-8).astype(np.float32)[..., None]), shape)


@pytest.mark.parametrize(('threshold', 'min_area'), [(0.5, 1), (0.9, 1), (0.3, 1), (0.7, 12)])
def test_objects_are_the_regions_that_scipy_finds(threshold, min_area, monkeypatch):
    monkeypatch.setattr(objects, '_SPECK_SHARE', 0)
    prediction = replace(blobs(1), threshold=threshold, min_area=min_area)

    def regions_above(level):
        labels, count = ndimage.label(prediction.probability > level, np.ones((3, 3)))
        return [labels == n for n in range(1, count + 1)]

    cores = np.any([core for core in regions_above(threshold) if core.sum() >= min_area], 0)
    regions = [region for region in regions_above(min(threshold, 0.5)) if (region & cores).any()]
    regions.sort(key=lambda region: -prediction.logits[region].max())
    assert len(regions) == len(prediction.objects) > 2 and np.array_equal(prediction.mask, np.any(regions, 0))
    for region, found in zip(regions, prediction.objects):
        y, x = np.nonzero(region)
        assert (found.area, found.box) == (len(x), (x.min(), y.min(), np.ptp(x) + 1, np.ptp(y) + 1))
        assert found.centre == pytest.approx((x.mean() + 0.5, y.mean() + 0.5))
        assert found.confidence == pytest.approx(prediction.probability[region].max())


def test_a_raised_threshold_drops_objects_and_keeps_the_others_whole():
    sure, unsure = (40, 60, 30, 20), (120, 60, 20, 3)
    strict = replace(hills(sure, unsure), threshold=89)
    assert (
        np.array_equal(strict.mask, hills(sure).mask) and strict.score == strict.objects[0].confidence == 90
    )
    assert np.array_equal(strict.doubtful, hills(unsure).mask)
    assert strict.opacity[60, 120] == 0 < strict.opacity[60, 40]
    black = np.zeros((120, 160, 3), np.uint8)
    line = overlay(black, strict.mask, strict.doubtful)[:, 80:].any(2)
    assert line.any() and not line[60, 40]


@pytest.mark.parametrize('outline', [0.2, 0.99])
def test_the_outline_moves_the_edge_and_no_object_vanishes(outline):
    moved = replace(hills((40, 60, 30, 20), (120, 60, 20, 3)), outline=outline)
    assert np.array_equal(moved.mask[:, :80], moved.probability[:, :80] > outline) and len(moved.objects) == 2


def test_a_speck_counts_alone_but_not_beside_a_real_object():
    real, faint, dot, small = (50, 60, 40, 12), (120, 20, 6, 2), (120, 60, 2, 12), (120, 100, 6, 10)
    crowd = hills(real, faint, dot, small)
    assert np.array_equal(crowd.mask, hills(real, small).mask)
    assert len(replace(crowd, min_area=1).objects) == 4 and len(hills(faint).objects) == 1


@pytest.mark.parametrize('unit', [0.5, 50])
@pytest.mark.parametrize('min_area', [0, 5, 60])
@pytest.mark.parametrize('seed', range(3))
def test_an_object_is_found_exactly_when_the_score_is_above_the_threshold(seed, min_area, unit):
    prediction = replace(blobs(seed), threshold=unit, min_area=min_area)
    assert not replace(prediction, threshold=prediction.score).objects
    assert replace(prediction, threshold=prediction.score - 1e-6).objects


def test_scores_keep_their_order_where_probabilities_round_to_one():
    high, higher = (Prediction(Maps(np.full((2, 2, 1), logit, np.float32)), (2, 2)) for logit in (20, 21))
    assert high.probability.min() == 1 and high.score < higher.score < 1
    assert [replace(one, threshold=50).score for one in (high, higher)] == [90, 90.4]
    assert (
        replace(higher, threshold=high.score).mask.all()
        and not replace(high, threshold=high.score).mask.any()
    )


@pytest.mark.parametrize(
    'settings',
    [
        dict(threshold=0),
        dict(threshold=1),
        dict(threshold=9.9),
        dict(threshold=128),
        dict(threshold=np.nan),
        dict(min_area=-1),
        dict(outline=1),
    ],
)
def test_a_meaningless_decision_is_refused(settings):
    with pytest.raises(MmcosError):
        replace(blobs(0), **settings)


@pytest.mark.parametrize('seed', range(20))
def test_the_outline_of_a_porous_object_holds_exactly_its_pixels(seed):
    logits = np.random.default_rng(seed).normal(0.2 + seed / 20, size=(30, 40, 1)).astype(np.float32)
    one = max(Prediction(Maps(logits), (30, 40)).objects, key=lambda one: one.area)
    polygon = np.reshape(one.outline(), (-1, 2))
    assert (np.count_nonzero(polygon - np.roll(polygon, 1, 0), axis=1) == 1).all()  # no cut runs aslant
    drawn = coco_masks.decode(coco_masks.frPyObjects([one.outline()], 30, 40))[..., 0]
    assert drawn.sum() == one.area and np.array_equal(drawn[one.window], one.mask)


def test_pycocotools_reads_back_the_masks_holes_and_hairlines_included(tmp_path):
    ring = np.full((40, 56, 1), -1, np.float32)
    ring[5:20, 5:20], ring[9:12, 9:15], ring[30, 3:50] = 1, -1, 1
    predictions = [blobs(0), replace(blobs(1), threshold=0.1), Prediction(Maps(ring), (40, 56))]
    tabulate(
        [(str(tmp_path / 'x'), f'={n}.jpg', of_photo(one)) for n, one in enumerate(predictions)], tmp_path
    )
    coco = COCO(tmp_path / 'objects.json')
    for image, prediction in enumerate(predictions, 1):
        mask = np.any([coco.annToMask(one) for one in coco.imgToAnns[image]], 0)
        assert (mask != prediction.mask).mean() < 1e-9
    assert str(tmp_path) not in json.dumps(coco.dataset)
