import cv2
import numpy as np
import pytest
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from mmcos.scoring.restoration import psnr, ssim


@pytest.mark.parametrize('shape', [(11, 11), (64, 48), (139, 30), (300, 41)])
@pytest.mark.parametrize(('low', 'high', 'noise'), [(0, 256, 30), (250, 256, 1), (0, 6, 2)])
def test_matches_scikit_image(shape, low, high, noise):
    rng = np.random.default_rng(0)
    clean = cv2.resize(rng.integers(low, high, (6, 6, 3), np.uint8), shape[::-1])
    restored = (0.9 * clean + rng.normal(0, noise, clean.shape)).clip(0, 255).astype(np.uint8)
    expected = structural_similarity(
        clean, restored, channel_axis=2, gaussian_weights=True, use_sample_covariance=False
    )
    assert ssim(restored, clean) == pytest.approx(expected, abs=1e-5)
    assert ssim(restored[..., ::-1], clean[..., ::-1]) == pytest.approx(expected, abs=1e-5)
    assert psnr(restored, clean) == pytest.approx(peak_signal_noise_ratio(clean, restored), abs=1e-9)


@pytest.mark.parametrize('shape', [(1, 1, 3), (4, 30, 3), (20, 20, 3)])
def test_identical_images_have_finite_scores(shape):
    image = np.random.default_rng(1).integers(0, 256, shape, np.uint8)
    assert (psnr(image, image), ssim(image, image)) == pytest.approx((100, 1))


@pytest.mark.parametrize('measure', [psnr, ssim])
def test_floats_and_other_sizes_are_refused(measure):
    clean = np.zeros((20, 20, 3), np.uint8)
    for restored in (clean / 255, clean[1:]):
        with pytest.raises(ValueError, match='uint8 images of one shape'):
            measure(restored, clean)
