from fractions import Fraction

import cv2
import numpy as np
import pytest
from skimage import data
from skimage.metrics import peak_signal_noise_ratio as psnr

import mmcos
from mmcos.cli import main
from mmcos.imaging import write_image
from mmcos.imaging.resizing import resize_photo
from mmcos.imaging.video import Frame, read_video, write_video
from mmcos.inference.restoring import at_full_size
from mmcos.inference.torch_backend import TorchBackend

SIZE = (96, 96)


def through(photo, network):
    """The photo at full size, and the network's own result enlarged."""
    restored = network(seen := resize_photo(photo, SIZE))
    return at_full_size(photo, seen, restored), cv2.resize(
        restored, photo.shape[1::-1], interpolation=cv2.INTER_CUBIC
    )


@pytest.mark.parametrize('size', [(512, 512), (301, 500), (40, 200), (1, 1)])
def test_a_photo_that_the_network_leaves_alone_comes_back_as_it_was(size):
    photo = data.astronaut()[: size[0], : size[1]].copy()
    assert np.array_equal(through(photo, np.copy)[0], photo)


def test_detail_gains_contrast_with_the_rest():
    clean = data.astronaut()
    ours, enlarged = through(clean // 3 + 150, lambda seen: cv2.convertScaleAbs(seen, alpha=3, beta=-449))
    assert psnr(clean, ours) > 35 > 26 > psnr(clean, enlarged)


def test_noise_that_the_network_never_saw_is_not_brightened():
    clean = np.full((768, 768, 3), 80, np.uint8)
    clean[:, 601::4] = 240  # finer than the network sees
    noise = np.random.default_rng(0).normal(0, 2, clean.shape)
    ours, _ = through((clean / 8 + noise).round().clip(0).astype(np.uint8), lambda seen: seen * 8)
    assert ours[:, :500].std() < 0.4 * 8 * noise.std()
    assert np.ptp(ours[:, 650:700].mean((0, 2))) > 4 * 20  # in the dark photo, they stand 20 high


def test_a_result_outlives_its_file_or_says_that_the_file_changed(trained, photo, tmp_path, caplog):
    predictor, pixels = mmcos.load(trained('nun')[1]), cv2.resize(photo, (200, 150))
    write_image(path := tmp_path / 'photo.png', pixels)
    expected = predictor([path])[0].restored
    alone, (listed,), from_array = predictor(path), predictor([path]), predictor(pixels)
    pixels[:] = 0
    write_image(path, pixels)
    assert np.array_equal(alone.restored, expected) and np.array_equal(from_array.restored, expected)
    assert listed.restored.shape == expected.shape and 'without its detail' in caplog.text


def test_a_video_is_restored_frame_by_frame_in_one_pass(trained, photo, tmp_path, monkeypatch):
    model, tenth, run, passes = trained('nun')[1], Fraction(1, 10), TorchBackend.run, []
    frames = (Frame(cv2.resize(photo, (160, 120)) // (n + 1), n * tenth, tenth, n) for n in range(3))
    write_video(clip := tmp_path / 'clip.mp4', frames)
    expected = [one.restored for one in mmcos.load(model)([frame.pixels for frame in read_video(clip)])]
    monkeypatch.setattr(TorchBackend, 'run', lambda *args: passes.append(len(args[1])) or run(*args))
    assert main(['predict', str(model), str(clip), '--out', str(tmp_path / 'out'), '--restored']) == 0
    written = list(read_video(tmp_path / 'out/clip_restored.mp4'))
    assert sum(passes) == 3 and [frame.time for frame in written] == [0, tenth, 2 * tenth]
    assert all(psnr(one, frame.pixels) > 30 for one, frame in zip(expected, written))
    assert (tmp_path / 'out/clip.mp4').exists()
