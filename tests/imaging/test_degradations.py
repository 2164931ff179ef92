import os
import subprocess
import sys

import cv2
import numpy as np
import pytest
from skimage import data
from skimage.color import rgb2xyz
from skimage.metrics import peak_signal_noise_ratio as psnr
from skimage.registration import phase_cross_correlation

from mmcos.errors import MmcosError
from mmcos.imaging.degradations import LEVELS, PRESETS, RANGES, degrade, rng_for
from mmcos.imaging.reading import read_image


@pytest.fixture(scope='module')
def image():
    return cv2.resize(data.astronaut(), (224, 192), interpolation=cv2.INTER_AREA)


def run(image, preset, level='medium', seed=0):
    return degrade(image, preset, level, np.random.default_rng(seed))


@pytest.mark.parametrize('preset', PRESETS)
def test_each_level_is_worse_than_the_last(image, preset):
    scores = [
        np.mean([psnr(image, run(image, preset, level, seed)) for seed in range(4)]) for level in LEVELS
    ]
    assert 35 > scores[0] > scores[1] + 1 > scores[2] + 2


@pytest.mark.parametrize('preset', PRESETS)
def test_the_seed_decides_and_the_input_is_kept(image, preset):
    before = image.copy()
    assert np.array_equal(run(image, preset), run(image, preset))
    assert not np.array_equal(run(image, preset), run(image, preset, seed=1))
    assert np.array_equal(image, before)


@pytest.mark.parametrize('preset', PRESETS)
def test_the_picture_stays_under_its_mask(image, preset):
    sharp, degraded = image.mean(axis=2), run(image, preset).mean(axis=2)
    shift = phase_cross_correlation(sharp, degraded, upsample_factor=10, normalization=None)[0]
    assert np.abs(shift).max() <= 0.3


@pytest.mark.parametrize('preset', PRESETS)
@pytest.mark.parametrize('size', [(1, 1), (3, 1), (2, 700), (515, 37)])
def test_any_size(preset, size):
    result = run(np.full((*size, 3), 200, np.uint8)[:, ::-1], preset, 'heavy')
    assert result.shape == (*size, 3) and result.dtype == np.uint8


def test_each_kind_does_what_it_says(image):
    def detail(picture):
        return cv2.Laplacian(picture, cv2.CV_32F).std()

    assert run(image, 'low-light').mean() < 0.5 * image.mean()
    assert run(image, 'over-exposure').mean() > 1.3 * image.mean()
    assert (run(image, 'snow') >= image).all()
    for preset in ('low-res', 'blur'):
        assert detail(run(image, preset)) < 0.6 * detail(image)
        assert np.allclose(run(image, preset).mean(axis=(0, 1)), image.mean(axis=(0, 1)), atol=2)


def test_haze_follows_the_scattering_model(image):
    black, white = (run(np.full_like(image, value), 'haze').astype(float) for value in (0, 255))
    transmission = (white - black) / 255
    assert np.exp(-1.6) - 0.01 < transmission.min() < transmission.max() < np.exp(-0.8 * 0.3) + 0.01
    assert np.abs(run(image, 'haze') - (image * transmission + black)).max() <= 1


def test_noise_is_white_and_does_not_repeat_across_tiles():
    noise = run(np.full((512, 1024, 3), 128, np.uint8), 'noise') - 128.0
    assert abs(noise.mean()) < 0.2 and 20 <= noise.std() <= 30
    for a, b in ((noise[:, :512], noise[:, 512:]), (noise[1:], noise[:-1]), (noise[..., 0], noise[..., 1])):
        assert abs(np.corrcoef(a.ravel(), b.ravel())[0, 1]) < 0.01


def test_a_names_generator_is_the_same_in_another_process():
    code = "from mmcos.imaging.degradations import rng_for; print(rng_for('crab', 3).random())"
    other = subprocess.check_output([sys.executable, '-c', code], env={**os.environ, 'PYTHONHASHSEED': '5'})
    assert float(other) == rng_for('crab', 3).random()
    assert len({rng_for(*key).random() for key in [('crab', 3), ('crab', 4), ('蟹', 3), ('crab', -1)]}) == 4


def test_unknown_names_list_the_choices(image):
    with pytest.raises(MmcosError, match='low-light'):
        run(image, 'fog')
    with pytest.raises(MmcosError, match='heavy'):
        run(image, 'haze', 'severe')


@pytest.mark.parametrize('size', [(352, 352), None])
def test_combined_matches_the_papers_psnr(real_data, size):
    scores = []
    for path in (real_data / 'cod10k-sample/Image').iterdir():
        clean = cv2.resize(read_image(path), size, interpolation=cv2.INTER_AREA) if size else read_image(path)
        scores.append(psnr(clean, degrade(clean, 'combined', 'medium', rng_for(path.stem, 0))))
    assert 11 <= np.mean(scores) <= 12


def test_night_takes_light_away_as_a_sensor_counts_it(monkeypatch):
    fixed = {'stops lost': 4, 'stops of photons': 14, 'read noise': 0, 'toe': 1}
    for name, value in fixed.items():
        monkeypatch.setitem(RANGES, name, [(value, value)] * 3)
    monkeypatch.setattr('mmcos.imaging.degradations._smooth_field', lambda rng: np.ones((32, 32, 1)))
    flat = [np.full((100, 100, 3), level, np.uint8) for level in (255, 150)]
    nights = [[run(image, 'night', seed=seed) for image in flat] for seed in range(20)]
    grey = [pair for pair in nights if not np.diff(pair[0]).any()]
    assert 0 < len(grey) < 10
    for image, night in zip(flat, grey[0]):
        photons, expected = (2**14 * rgb2xyz(x)[..., 1] for x in (night, image))
        assert photons.mean() == pytest.approx(expected.mean() / 16, rel=0.01)
        assert photons.var() == pytest.approx(photons.mean(), rel=0.2)  # Poisson's law
