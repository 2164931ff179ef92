"""What only a GPU can show. Run with `pytest -m gpu`."""

import copy
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import mmcos
from mmcos.apis.train import train
from mmcos.nn.fast import FastPath
from tests import tiny
from tests.replaying import make_step, stacked

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize('kind', ['nun', 'drrnet'])
def test_replayed_gradients_are_the_eager_ones(kind, tmp_path):
    model = tiny.perturb(tiny.build(tiny.config(tmp_path, kind).model)).cuda()
    for module in model.modules():
        if isinstance(module, torch.nn.Dropout2d):
            module.p = 0
    gradients = []
    for replays in (False, True):
        step = make_step(copy.deepcopy(model), FastPath('cuda', True, replays=replays), accumulative_counts=9)
        for seed, count in enumerate((4, 4, 3, 4)):
            step(stacked(count, seed))
        assert (step.stepper.graph is not None) == replays
        gradients.append(step.gradients.flat)
    assert (gradients[0] - gradients[1]).norm() < 0.02 * gradients[0].norm()


def test_a_replayed_run_resumes(generated, tmp_path):
    options = {
        'fast': True,
        'train_cfg.max_iters': 120,
        'train_cfg.val_interval': 30,
        'default_hooks.checkpoint.interval': 60,
        'optim_wrapper.optimizer': dict(_delete_=True, type='SGD', lr=0.01, momentum=0.9),
    }
    whole = train(tiny.config(tmp_path, 'plain', generated, options, work_dir='whole')).parent
    (tmp_path / 'run').mkdir()
    shutil.copy(whole / 'iter_60.pth', tmp_path / 'run')
    train(tiny.config(tmp_path, 'plain', generated, options), resume=True)
    middle, end, resumed = (
        torch.cat([tensor.flatten().float() for tensor in tiny.weights(path).values()])
        for path in (whole / 'iter_60.pth', whole / 'iter_120.pth', tmp_path / 'run/iter_120.pth')
    )
    assert (resumed - end).norm() < 0.3 * (middle - end).norm()


def test_threads_share_a_replayed_predictor(trained):
    photos = list(np.random.default_rng(0).integers(256, size=(64, 64, 64, 3), dtype=np.uint8))
    predictor = mmcos.load(trained('nun')[1], 'cuda')
    expected = [predictor(photo).probability for photo in photos]
    assert predictor.backend.stepper.graph is not None
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda photo: predictor(photo).probability, photos))
    np.testing.assert_allclose(found, expected, atol=2e-3)
    plain = mmcos.load(trained('nun')[1], 'cpu', fast=False)
    assert np.abs(expected[-1] - plain(photos[-1]).probability).mean() < 0.02
