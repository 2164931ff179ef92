"""With a stand-in network that calls bright pixels object, so that the right mask is known."""

import numpy as np
import pytest

from mmcos.errors import MmcosError
from mmcos.imaging.resizing import resize_photo
from mmcos.inference import Maps, ModelInfo, Predictor


class Bright:
    batch_size = 4

    def __init__(self, **decision):
        self.info, self.passes = ModelInfo((32, 32), decision=decision), 0

    def fit(self, photo):
        return resize_photo(photo, self.info.size)

    def run(self, images, restore, stages):
        self.passes += len(images)
        return Maps(images[..., :1] / np.float32(16) - 8)


def ring(x, y, radius):
    distance = np.hypot(*(np.indices((240, 400)) - np.reshape([y, x], (2, 1, 1))))
    return (radius / 3 < distance) & (distance < radius)


def photo_of(mask):
    return np.dstack([mask * np.uint8(255)] * 3)


@pytest.mark.parametrize('place', [(300, 70), (15, 225), (390, 120)])
def test_a_second_look_sharpens_a_small_object(place):
    truth = ring(*place, 24)
    once, twice = (Predictor(Bright(), second_look=look)(photo_of(truth)).mask for look in (False, True))
    assert (twice != truth).sum() < 0.7 * (once != truth).sum()


def test_only_small_finds_cost_a_pass_and_each_gets_its_own():
    masks = [ring(200, 120, 100), ring(60, 60, 24), ring(0, 0, 0), ring(320, 180, 30)]
    predictor = Predictor(network := Bright(second_look=True))
    together = predictor(map(photo_of, masks))
    assert network.passes == 6
    for mask, prediction in zip(masks, together):
        np.testing.assert_array_equal(prediction.logits, predictor(photo_of(mask)).logits)


def test_tiles_take_no_second_look():
    assert not Predictor(Bright(second_look=True), tile=True).second_look
    with pytest.raises(MmcosError, match='--no-tile'):
        Predictor(Bright(), tile=True, second_look=True)
