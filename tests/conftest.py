import functools
import os
from pathlib import Path

import pytest

from mmcos.imaging.synthetic import write_camouflage_set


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
    from mmcos.apis.preparing import load_config
    from mmcos.apis.train import train
    from tests import tiny

    @functools.cache
    def run(kind):
        folder = tmp_path_factory.mktemp(kind)
        path = tiny.write_config(folder, kind, generated)
        return path, train(load_config(path, {'optim_wrapper.optimizer.lr': 0.01}, folder / 'run'))

    return run
