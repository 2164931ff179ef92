"""The training step, replayed and eager, against a plain loop."""

import copy
import json

import numpy as np
import pytest
import torch
from mmseg.registry import MODELS

from mmcos.apis.configs import packaged_configs
from mmcos.apis.run_config import load_config
from mmcos.checkpoints.fit import skip_pretrained
from mmcos.errors import MmcosError
from mmcos.inference.torch_backend import CAPTURE_FROM_BATCHES
from mmcos.models import NUNHead
from mmcos.models.serving import serve
from mmcos.nn import fast as fast_path
from mmcos.nn import graphs
from mmcos.nn.capturable import DrawnDropout, prepare_for_replay, uncapturable
from mmcos.nn.fast import FastPath
from mmcos.nn.interface import begin_step
from tests import replaying, tiny
from tests.replaying import REPLAYS, build, make_step, stacked, without_dropout

MODELS_THAT_DECIDE = {
    'sampled consistency': (
        'nun',
        {'model.stages': 3, 'model.iterations': (2, 2, 1), 'model.loss_consistency': dict(stages='sampled')},
    ),
    'recomputing': ('nun', {'model.recompute': True, 'model.clean_teacher': True, 'model.tone': True}),
    'a ramp and live norms': (
        'drrnet',
        {'model.decode_head.loss_final': dict(type='UncertaintyLoss', loss_weight=9)},
    ),
}


@pytest.fixture(autouse=True)
def cpu_graphs(monkeypatch):
    monkeypatch.setattr(graphs, 'capture', replaying.capture)


def as_vector(model):
    return torch.cat([parameter.detach().flatten() for parameter in model.parameters()])


@pytest.mark.parametrize('case', MODELS_THAT_DECIDE)
def test_replayed_steps_end_where_a_plain_loop_does(case, tmp_path, monkeypatch):
    """With accumulation, clipping, a short batch in the middle, and a last update of one step."""
    monkeypatch.setattr('mmcos.engine.step.WORTH_CAPTURING', 1)
    model = without_dropout(build(tmp_path, *MODELS_THAT_DECIDE[case]))
    plain, counts = copy.deepcopy(model).train(), (3, 3, 2, 3, 3)
    start = as_vector(model)
    step = make_step(model, REPLAYS, len(counts), 1e-3, accumulative_counts=2, clip_grad=dict(max_norm=2.0))
    optimiser = torch.optim.SGD(plain.parameters(), 1e-3)
    for index, count in enumerate(counts):
        batch = stacked(count, index)
        torch.manual_seed(index)
        step(batch)
        reported = step._reports[-1].values[0]
        torch.manual_seed(index)
        begin_step(plain, index / len(counts))
        losses = plain.losses(batch['images'] / 255, batch['labels'].long(), batch['clean'] / 255)
        torch.testing.assert_close(reported, sum(losses.values()).detach(), atol=0, rtol=1e-3)
        (sum(losses.values()) / (1 if index == 4 else 2)).backward()
        if index in (1, 3, 4):
            torch.nn.utils.clip_grad_norm_(plain.parameters(), 2.0)
            optimiser.step(), optimiser.zero_grad()
    assert step.stepper.graph is not None
    assert (as_vector(model) - as_vector(plain)).norm() < 0.03 * (as_vector(plain) - start).norm()
    torch.testing.assert_close(list(model.buffers()), list(plain.buffers()), atol=2e-3, rtol=2e-3)


@pytest.mark.parametrize('channels', [4, 12])
def test_a_narrow_strided_pointwise_convolution_gets_true_gradients(channels):
    """Left to oneDNN, this writes past a buffer: the process dies, or the gradients are wrong."""
    torch.manual_seed(0)
    layer, fast = torch.nn.Conv2d(channels, 8, 1, 2), FastPath('cpu', tuned=True)
    exact = copy.deepcopy(layer).double()
    fast.prepare_training(layer)
    for side in (56, 57) * 10:
        images = torch.randn(3, channels, side, side)
        ours = torch.autograd.grad(layer(fast.lay_out_images(images)).square().mean(), layer.weight)
        true = torch.autograd.grad(exact(images.double()).square().mean(), exact.weight)
        torch.testing.assert_close(ours, true, atol=1e-5, rtol=1e-4, check_dtype=False)


def test_dropout_is_drawn_anew_for_each_replay(tmp_path):
    step = make_step(build(tmp_path, 'drrnet', {'model.decode_head.channels': 32}), REPLAYS, rate=0.0)
    assert len({step(stacked())['loss'] for _ in range(5)}) > 2
    dropout = DrawnDropout(0.25, axes=2)
    noise = dropout(torch.ones(100, 100, 2, 2))
    assert (noise == 0).float().mean() == pytest.approx(0.25, abs=0.02) and noise.mean() == pytest.approx(
        1, abs=0.03
    )
    assert (noise == noise[..., :1, :1]).all()


def test_a_resumed_runs_first_step_draws_what_a_later_step_does(tmp_path):
    step, next_draws = (
        make_step(build(tmp_path, *MODELS_THAT_DECIDE['sampled consistency']), FastPath('cpu')),
        [],
    )
    for _ in range(2):
        torch.manual_seed(0)
        step(stacked())
        next_draws.append(torch.rand(()))
    assert next_draws[0] == next_draws[1]


def test_a_short_job_captures_nothing(tmp_path):
    step = make_step(build(tmp_path), REPLAYS, total=10)
    step(stacked())
    assert step.stepper.graph is None


def test_a_users_own_head_runs_eagerly_and_one_line_says_so(tmp_path, capsys):
    MODELS.register_module('MoodyHead', module=type('MoodyHead', (NUNHead,), {}), force=True)
    step = make_step(build(tmp_path, options={'model.decode_head.type': 'MoodyHead'}), REPLAYS)
    step(stacked()), step(stacked())
    assert (
        step.stepper.graph is None and capsys.readouterr().out.count('MoodyHead is not known to be safe') == 1
    )


def test_the_guard_runs_a_step_behind_and_catches_up(tmp_path):
    model = build(tmp_path)
    step = make_step(model, REPLAYS)
    step(stacked())
    torch.nn.init.constant_(model.decode_head.decoder.classify.bias, np.nan)
    assert np.isfinite(step({**stacked(), 'data_samples': [dict(img_path='bad.jpg')]})['loss'])
    with pytest.raises(MmcosError, match='nan at step 2.*bad.jpg'):
        step.catch_up()


@pytest.mark.parametrize(
    ('steps', 'tools', 'compiled'), [(9999, True, False), (10000, True, True), (10000, False, False)]
)
def test_a_long_run_on_a_gpu_compiles_where_it_can(steps, tools, compiled, monkeypatch):
    monkeypatch.setattr(torch.cuda, 'is_bf16_supported', lambda emulated: False)
    monkeypatch.setattr(fast_path, 'can_compile_for_gpu', lambda: tools)
    assert FastPath.choose(True, 'cuda', steps) == FastPath('cuda', True, False, True, compiled)
    assert FastPath.choose('no-compile', 'cuda', steps) == FastPath('cuda', True, False, True)
    assert FastPath.choose(False, 'cuda', steps) == FastPath('cuda')


def test_the_predictor_replays_one_shape_and_runs_the_others_eagerly(tmp_path):
    model = build(tmp_path, 'nun').eval()
    eager, replayed = serve(copy.deepcopy(model), [], FastPath('cpu')), serve(model, [], REPLAYS)
    rng, results = np.random.default_rng(0), []
    for index, count in enumerate([2] * (CAPTURE_FROM_BATCHES + 1) + [1, 2]):
        assert (replayed.stepper.graph is None) == (index < CAPTURE_FROM_BATCHES)
        images = rng.integers(256, size=(count, 32, 32, 3), dtype=np.uint8)
        results.append((replayed.run(images, True, False), eager.run(images, True, False)))
    for ours, theirs in results:
        np.testing.assert_allclose(ours.logits, theirs.logits, atol=1e-4)
        np.testing.assert_allclose(ours.restored, theirs.restored, atol=1e-4)


def shipped_models():
    small = {
        'pvt_v2_b4.in1k': 'pvt_v2_b0',
        'vit_base_patch14_dinov2.lvd142m': 'vit_small_patch14_dinov2.lvd142m',
    }
    models = {}
    for name in packaged_configs():
        model = load_config(name).model
        skip_pretrained(model)
        if model.backbone.get('model_name') in small:
            model.backbone.model_name = small[model.backbone.model_name]
        if 'priors' not in name:
            models.setdefault(json.dumps({**model.to_dict(), 'rebuild': None}, sort_keys=True), (name, model))
    return models.values()


@pytest.mark.slow
def test_every_shipped_model_does_the_same_operations_at_every_step():
    for name, config in shipped_models():
        model = tiny.build(config)
        assert uncapturable(model, training=True) is uncapturable(model, training=False) is None, name
        step, traces = make_step(model, FastPath('cpu', tuned=True)), []
        prepare_for_replay(model)
        for index in range(3):
            torch.manual_seed(index)
            begin_step(model, index / 3)
            batch = [part for key, part in stacked(2, index).items() if key != 'data_samples'] + [
                torch.ones(())
            ]
            if index == 0:
                assert step._forward_backward(*batch)[0].isfinite().all(), name
                continue
            with replaying.Recording() as recording:
                step._forward_backward(*batch)
            traces.append(recording.signature())
        assert traces[0] == traces[1], name
        model.eval().segment(images := torch.rand(1, 3, 64, 64))
        with torch.no_grad(), replaying.Recording():
            model.segment(images, restore=True)


@pytest.mark.parametrize(
    'options',
    [
        {'model.backbone.with_cp': True},
        {'model.test_cfg': dict(mode='slide', crop_size=(32, 32), stride=(16, 16))},
    ],
)
def test_what_mmseg_does_on_the_host_runs_eagerly(options, tmp_path):
    step = make_step(build(tmp_path, options=options), REPLAYS, accumulative_counts=2)
    step(stacked())
    assert step.stepper.graph is None and step.network.backbone.conv1.weight.grad.any()
