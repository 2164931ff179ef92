import numpy as np
from PIL import Image
from sklearn.metrics import roc_auc_score

from mmcos.imaging.synthetic import camouflage_pair, write_camouflage_set


def contents(root):
    return {path.relative_to(root): path.read_bytes() for path in root.rglob('*.png')}


def test_the_set_is_seeded_and_its_splits_differ(tmp_path):
    for name, seed in (('a', 0), ('b', 0), ('c', 1)):
        write_camouflage_set(tmp_path / name, train=3, test=2, size=40, seed=seed)
    assert contents(tmp_path / 'a') == contents(tmp_path / 'b') != contents(tmp_path / 'c')
    assert len(set(contents(tmp_path / 'a').values())) == 10
    assert Image.open(tmp_path / 'a/test/masks/test-0001.png').size == (40, 40)


def test_no_colour_threshold_finds_the_object():
    rng = np.random.default_rng(0)
    for _ in range(12):
        image, mask = camouflage_pair(96, rng)
        assert 0.1 <= mask.mean() <= 0.35
        for direction in (*np.eye(3), np.ones(3), (1, -1, 0), (0, 1, -1)):
            assert abs(roc_auc_score(mask.ravel(), (image @ direction).ravel()) - 0.5) < 0.1
        # Even a table of colours, fitted to this image's own mask, is barely better than "no object".
        cells = np.unique(image.reshape(-1, 3) // 32, axis=0, return_inverse=True)[1].ravel()
        guess = (np.bincount(cells, mask.ravel()) > np.bincount(cells) / 2)[cells]
        assert (guess == mask.ravel()).mean() < 1 - mask.mean() + 0.01


def test_the_direction_of_the_pattern_finds_it():
    image, mask = camouflage_pair(96, np.random.default_rng(0))
    down, across = np.abs(np.gradient(image.mean(axis=2)))
    assert roc_auc_score(mask.ravel(), (across - down).ravel()) > 0.9
