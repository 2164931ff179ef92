import functools
import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from mmcos.imaging.synthetic import write_camouflage_set


def pytest_configure(config):
    # The tests state what a CPU does. Only `pytest -m gpu` sees a GPU.
    if config.getoption('markexpr') != 'gpu':
        os.environ['CUDA_VISIBLE_DEVICES'] = ''


def pytest_runtest_setup(item):
    if item.get_closest_marker('gpu'):
        import torch

        if not torch.cuda.is_available():
            pytest.skip('needs a CUDA device, and `pytest -m gpu`')


@pytest.fixture(scope='session')
def real_data():
    folder = os.environ.get('MMCOS_TEST_DATA')
    if not folder:
        pytest.skip('set MMCOS_TEST_DATA to a folder of real datasets')
    return Path(folder).resolve()


@pytest.fixture(scope='session')
def generated(tmp_path_factory):
    """A small generated dataset. Tests must not change it."""
    root = tmp_path_factory.mktemp('generated')
    write_camouflage_set(root, train=11, test=5, size=80, seed=0)
    return root


@pytest.fixture(scope='session')
def trained(generated, tmp_path_factory):
    """`trained(kind)` gives the config file and `model.pth` of a short run."""
    from mmcos.apis.run_config import load_config
    from mmcos.apis.train import train
    from tests import tiny

    @functools.cache
    def run(kind):
        folder = tmp_path_factory.mktemp(kind)
        path = tiny.write_config(folder, kind, generated)
        return path, train(load_config(path, tiny.TRAINED, folder / 'run'))

    return run


@pytest.fixture
def shape():
    """A mask with no symmetry, so that any flip or turn shows."""
    y, x = np.mgrid[:48, :64]
    return (np.hypot(y - 18, x - 22) < 13) | ((y > 30) & (y < 42) & (x > 36) & (x < 58))


@pytest.fixture
def photo():
    """Smooth enough to survive JPEG, with a different ramp in each channel."""
    y, x = np.mgrid[:48, :64]
    return np.stack([4 * x, 5 * y, 250 - 2 * x - 2 * y], axis=-1).astype(np.uint8)


@pytest.fixture
def turned():
    """Options that make Pillow save an EXIF orientation."""

    def options(orientation):
        exif = Image.Exif()
        exif[274] = orientation
        return {'exif': exif}

    return options


@pytest.fixture
def touch(tmp_path):
    """Make empty files: pairing looks only at names."""

    def make(*names):
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).touch()
        return tmp_path

    return make
