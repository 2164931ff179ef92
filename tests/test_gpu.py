"""What only a GPU can show. Run with `pytest -m gpu`."""

import copy
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import torch

import mmcos
from mmcos.apis.doctor import doctor
from mmcos.apis.train import train
from mmcos.inference.torch_backend import CAPTURE_FROM_BATCHES
from mmcos.models.serving import serve
from mmcos.nn.devices import release_memory
from mmcos.nn.fast import FastPath
from mmcos.nn.pyramid import PyramidDecoder
from tests import tiny
from tests.replaying import build, make_step, stacked, without_dropout

pytestmark = pytest.mark.gpu
EAGER = FastPath('cuda', tuned=True)
CAPTURED = replace(EAGER, replays=True)
COMPILED = replace(CAPTURED, compiled=True)


def learn(model, fast, counts=(4, 4, 3, 4), size=(tiny.SIZE, tiny.SIZE)):
    """Accumulates every step, so that the gradient holds them all."""
    step = make_step(copy.deepcopy(without_dropout(model)).cuda(), fast, accumulative_counts=9)
    for seed, count in enumerate(counts):
        step(stacked(count, seed, size))
    return step


def assert_alike(step, other, share=0.02):
    assert (step.gradients.flat - other.gradients.flat).norm() < share * other.gradients.flat.norm()
    torch.testing.assert_close(
        list(step.network.buffers()), list(other.network.buffers()), atol=0.02, rtol=0.02
    )


@pytest.mark.parametrize('fast', [CAPTURED, COMPILED], ids=['captured', 'compiled'])
@pytest.mark.parametrize('kind', ['nun', 'drrnet'])
def test_accumulated_gradients_are_the_eager_ones(kind, fast, tmp_path):
    model = build(tmp_path, kind)
    step = learn(model, fast)
    assert step.stepper.graph and step.stepper.fast == fast
    assert_alike(step, learn(model, EAGER), 0.1 if fast.compiled else 0.02)


@pytest.mark.parametrize('fast', [True, 'compile'])
@pytest.mark.parametrize('free', [2**20, 2**40])
def test_the_headline_path_passes_its_own_check(free, fast, tmp_path, monkeypatch):
    """With bf16 where the card has it, and `recompute='auto'` decided each way."""
    monkeypatch.setattr('mmcos.nn.fitting.free_bytes', lambda device: free)
    path = FastPath.choose(fast, 'cuda')
    step = learn(build(tmp_path, 'nun', {'model.recompute': 'auto'}), path)
    assert step.stepper.graph and step.stepper.fast == path
    assert step.network.unfolding.recompute == (free == 2**20)


def test_a_failed_compiler_steps_down_to_a_graph(tmp_path, monkeypatch):
    torch.compiler.reset()
    monkeypatch.setattr('torch._TorchCompileInductorWrapper.__call__', mock.Mock(side_effect=OSError))
    step = learn(model := build(tmp_path), COMPILED)
    assert step.stepper.graph and step.stepper.fast == CAPTURED
    assert_alike(step, learn(model, EAGER))


@pytest.mark.parametrize(
    'spoil', [lambda maps: maps * maps.max().item(), lambda maps: 2 * maps], ids=['fails', 'wrong']
)
def test_a_bad_capture_steps_down_and_leaves_the_card_usable(spoil, tmp_path, monkeypatch):
    forward, stream = PyramidDecoder.forward, torch.cuda.current_stream()

    def spoilt(decoder, features):
        outputs = forward(decoder, features)
        return list(map(spoil, outputs)) if torch.cuda.is_current_stream_capturing() else outputs

    monkeypatch.setattr(PyramidDecoder, 'forward', spoilt)
    step = learn(model := build(tmp_path), CAPTURED)
    assert step.stepper.fast == EAGER and torch.cuda.current_stream() == stream
    assert_alike(step, learn(model, EAGER))
    backend = serve(model.cuda().eval(), [], CAPTURED)
    photos = np.random.default_rng(0).integers(256, size=(2, 64, 64, 3), dtype=np.uint8)
    first, *_, last = (backend.run(photos, False, False).logits for _ in range(CAPTURE_FROM_BATCHES + 1))
    np.testing.assert_allclose(last, first, atol=1e-3)
    assert backend.stepper.fast == EAGER and torch.rand(1, device='cuda').item() < 1


def test_a_batch_is_split_on_a_card_that_really_runs_out(tmp_path, request):
    model, work = build(tmp_path, options={'model.shared_norms': True}), ([16, 16], (1536, 1536))
    release_memory(), torch.cuda.reset_peak_memory_stats()
    whole = learn(model, EAGER, *work)
    share = torch.cuda.max_memory_allocated() / torch.cuda.mem_get_info()[1]
    release_memory(), torch.cuda.set_per_process_memory_fraction(share / 2)
    request.addfinalizer(lambda: torch.cuda.set_per_process_memory_fraction(1.0))
    split = learn(model, CAPTURED, *work)
    assert split.fitter.at_once < 16
    assert_alike(split, whole)


def test_the_doctor_finds_no_fault_and_never_steps_down(capsys):
    doctor('cuda')
    assert 'so it runs' not in capsys.readouterr().err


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
