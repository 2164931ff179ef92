"""Stepping down, checking graphs and fitting memory, with faults made on a CPU."""

import copy
import gc
import weakref
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import timm
import torch
from mmengine.hooks import Hook
from torch import nn

from mmcos.engine.step_hooks import StepGuardHook
from mmcos.errors import MmcosError
from mmcos.inference.torch_backend import CAPTURE_FROM_BATCHES
from mmcos.models.serving import serve
from mmcos.nn import fitting, graphs, stepping
from mmcos.nn.capturable import uncapturable
from mmcos.nn.fast import FastPath, compile_blocks
from mmcos.nn.pyramid import PyramidDecoder
from tests import replaying
from tests.replaying import REPLAYS, make_step, stacked

EAGER, COMPILED = FastPath('cpu', tuned=True), replace(REPLAYS, compiled=True)
VIT = dict(_delete_=True, type='VitPyramid', model_name='test_vit', weights=None)


@pytest.fixture(autouse=True)
def cpu_graphs(monkeypatch):
    monkeypatch.setattr(graphs, 'capture', replaying.capture)
    monkeypatch.setattr(gc, 'collect', lambda *_: 0)  # which takes a second in a process as full as pytest's
    monkeypatch.setattr(torch.backends.cudnn, 'benchmark', False)


@pytest.fixture(scope='module')
def build(tmp_path_factory):
    """A fresh copy of a small model, with other settings if they are given."""
    made = {}

    def copy_of(kind='plain', **settings):
        if (key := repr((kind, settings))) not in made:
            options = {f'model.{name}': value for name, value in settings.items()}
            made[key] = replaying.build(tmp_path_factory.mktemp(kind), kind, options)
        return copy.deepcopy(made[key])

    return copy_of


def learn(model, fast, counts=(2, 2)):
    """Steps with no update between them, so that all they did is in the gradient and the buffers."""
    step = make_step(model, fast, accumulative_counts=99)
    step.lag = 1  # which keeps the last report
    for seed, count in enumerate(counts):
        step(stacked(count, seed))
    return step


def assert_alike(step, other):
    ours, theirs = step.gradients.flat, other.gradients.flat
    assert (ours - theirs).norm() < 1e-3 * theirs.norm()
    torch.testing.assert_close(step._reports[-1].values, other._reports[-1].values)
    torch.testing.assert_close(list(step.network.buffers()), list(other.network.buffers()))


def assert_predicts(model, fast, count=2, calls=CAPTURE_FROM_BATCHES + 1, during=nullcontext):
    plain, backend = serve(copy.deepcopy(model).eval(), [], EAGER), serve(model.eval(), [], fast)
    for images in np.random.default_rng(0).integers(256, size=(calls, count, 32, 32, 3), dtype=np.uint8):
        with during():
            logits = backend.run(images, False, False).logits
        np.testing.assert_allclose(logits, plain.run(images, False, False).logits, atol=1e-4)
    return backend


def breaking(work):
    work()
    raise RuntimeError('operation failed during capture')


def deaf(work):
    """It repeats what the captured pass gave."""
    outputs = work()
    return lambda: outputs


def doubling(work):
    """In training, the loss is right and the gradient is not."""
    return lambda: (work(), work())[1]


@pytest.mark.parametrize(
    ('capture', 'why'), [(breaking, 'during capture'), (deaf, 'away'), (doubling, 'away')]
)
def test_training_leaves_a_bad_graph_and_loses_nothing(capture, why, build, monkeypatch, capsys):
    monkeypatch.setattr(graphs, 'capture', capture)
    assert_alike(learn(build(), REPLAYS), learn(build(), EAGER))
    (line,) = capsys.readouterr().err.splitlines()
    assert 'runs eagerly' in line and why in line and 'mmcos doctor' in line


@pytest.mark.parametrize('capture', [breaking, deaf])
def test_prediction_leaves_a_bad_graph(capture, build, monkeypatch, capsys):
    monkeypatch.setattr(graphs, 'capture', capture)
    assert_predicts(build(), REPLAYS)
    assert capsys.readouterr().err.count('runs eagerly') == 1


def test_a_failed_compiler_costs_only_the_compiling(build, monkeypatch, capsys):
    monkeypatch.setattr(
        'torch._TorchCompileInductorWrapper.__call__', mock.Mock(side_effect=OSError('no gcc'))
    )
    step = learn(build(), COMPILED)
    assert_alike(step, learn(build(), EAGER))
    assert step.stepper.graph and assert_predicts(build(), COMPILED, calls=2).stepper.graph
    assert assert_predicts(step.network, replace(EAGER, tuned=False), calls=1)  # as validation does
    assert capsys.readouterr().err.count('failed (no gcc), so it runs as a CUDA graph') == 2


@pytest.mark.parametrize(('eager_noise', 'kept'), [(0.0, False), (0.05, True)])
def test_a_graph_may_be_as_noisy_as_eager_passes_are(eager_noise, kept, monkeypatch):
    def noisy(values, noise=eager_noise):
        return [values + noise * torch.randn(1000)]

    monkeypatch.setattr(graphs, 'capture', lambda work: lambda: noisy(torch.ones(1000), 0.05))
    torch.manual_seed(0)
    stepper = stepping.Stepper(nn.Linear(1, 1), REPLAYS, after=1)
    stepper(noisy, [torch.ones(1000)])
    assert (stepper.graph is not None) == kept


def test_the_common_shape_takes_the_graph_from_a_rare_one_that_came_first():
    stepper, work = stepping.Stepper(nn.Linear(1, 1), REPLAYS, after=1), mock.Mock(wraps=lambda x: [x + 1])
    for count in [1] + [2] * 60:
        work.reset_mock()
        assert stepper(work, [torch.ones(count)])[0].tolist() == [2] * count
    assert not work.called


def test_the_models_own_error_is_not_taken_for_a_bad_graph(build, capsys):
    model = build()
    model.decode_head.output_weights = [1, 2]
    with pytest.raises(MmcosError, match='output_weights'):
        learn(model, REPLAYS)
    assert not capsys.readouterr().err


@pytest.mark.parametrize('from_step', [0, 1])
def test_a_forward_hook_is_never_skipped(from_step, build):
    step, calls = make_step(build(), REPLAYS), []
    for index in range(3):
        if index == from_step:
            step.network.backbone.register_forward_hook(lambda *_: calls.append(1))
        step(stacked())
    assert len(calls) == 3 - from_step and step.stepper.graph is None


def test_a_users_mmengine_hook_stops_the_capture(build, monkeypatch, capsys):
    monkeypatch.setattr(FastPath, 'choose', lambda *_: REPLAYS)
    for hooks in ([StepGuardHook()], [type('Thaw', (Hook,), {})()]):
        model = build()
        wrapper = make_step(model, EAGER).wrapper
        runner = mock.Mock(model=model, optim_wrapper=wrapper, iter=0, max_iters=99, hooks=hooks)
        StepGuardHook().before_train(runner)
        assert model.train_step.stepper.fast.replays == isinstance(hooks[0], StepGuardHook)
    assert 'Thaw may change it' in capsys.readouterr().out


def test_a_module_is_not_trusted_for_a_name_that_begins_like_a_known_one():
    assert uncapturable(timm.models.resnet.BasicBlock(8, 8), training=True) is None
    assert 'PreActBasic' in uncapturable(timm.models.resnetv2.PreActBasic(32), training=True)


def test_blocks_are_compiled_for_their_type_and_not_their_name():
    kinds = type('Renamed', (timm.models.pvt_v2.Block,), {}), type('Mine', (PyramidDecoder,), {})
    network = nn.Sequential(kinds[0](8, 1), kinds[1]([8], 8), type('Block', (nn.Identity,), {})())
    with mock.patch.object(nn.Module, 'compile', autospec=True) as compile_one:
        compile_blocks(network)
    assert [call.args[0] for call in compile_one.call_args_list] == list(network[:2])


def test_a_failed_capture_leaves_the_stream_the_generator_and_the_collector_as_they_were(monkeypatch):
    """The stand-ins do what torch's source does: `graph` stays on its stream when the capture's end raises."""
    monkeypatch.undo()
    main, cuda = mock.Mock(), mock.MagicMock()
    streams, generator = [main], cuda.default_generators[0]

    @contextmanager
    def stream(chosen):
        depth = len(streams)
        streams.append(chosen)
        try:
            yield
        finally:
            del streams[depth:]

    @contextmanager
    def graph(_, stream, **options):
        streams.append(stream)
        assert not gc.isenabled()
        yield
        raise RuntimeError('capture invalidated')

    cuda.configure_mock(stream=stream, graph=graph, current_stream=lambda: streams[-1])
    with mock.patch.object(torch, 'cuda', cuda), pytest.raises(RuntimeError, match='invalidated'):
        graphs.capture(lambda: None)
    assert streams == [main] and gc.isenabled()
    main.wait_stream.assert_called_once_with(cuda.Stream())
    generator.graphsafe_set_state.assert_called_once_with(generator.clone_state())


@contextmanager
def crowded(fits):
    """Runs out of memory where `fits(images)` is false: in training late, with a part of the gradient added."""
    forward = PyramidDecoder.forward

    def no_room(*_):
        raise torch.OutOfMemoryError('CUDA out of memory')

    def limited(decoder, features):
        if not fits(len(features[0])):
            features[0].register_hook(no_room) if features[0].requires_grad else no_room()
        return forward(decoder, features)

    with mock.patch.object(PyramidDecoder, 'forward', limited):
        yield


@pytest.mark.parametrize('fast', [EAGER, REPLAYS])
def test_a_split_batch_gives_the_whole_ones_gradient_and_loss(fast, build, capsys):
    counts = 6, 5, 6
    with crowded(lambda images: images <= 2):
        split = learn(build(shared_norms=True), fast, counts)
    assert_alike(split, learn(build(shared_norms=True), EAGER, counts))
    assert split.done == 3 and (split.stepper.graph is not None) == fast.replays
    assert capsys.readouterr().out.count('at a time') == 1 and split.fitter.at_once == 2


def learn_as_one_of_two(rank, folder, model):
    torch.set_num_threads(1)  # a forked process has none of its parent's threads
    torch.distributed.init_process_group('gloo', f'file://{folder}/meeting', rank=rank, world_size=2)
    step = make_step(model, REPLAYS, accumulative_counts=2)
    with crowded(lambda images: rank == 0 or images == 1):
        for index in range(4):
            step(stacked(2, 2 * index + rank))
    torch.save((step.fitter.at_once, list(model.parameters())), folder / f'{rank}.pth')


@pytest.mark.slow
def test_a_process_that_splits_its_batch_stays_in_step_with_one_that_does_not(build, tmp_path, monkeypatch):
    monkeypatch.setenv('GLOO_SOCKET_IFNAME', 'lo')
    model = build(shared_norms=True)
    torch.multiprocessing.start_processes(learn_as_one_of_two, (tmp_path, model), 2, start_method='fork')
    (whole, first), (split, second) = (torch.load(tmp_path / f'{rank}.pth') for rank in (0, 1))
    assert (whole, split) == (None, 1) and all(map(torch.equal, first, second))
    alone = make_step(model, EAGER, accumulative_counts=4)
    for seed in range(8):
        alone(stacked(2, seed))
    torch.testing.assert_close(first, list(model.parameters()), atol=1e-4, rtol=0)


def test_a_pass_that_had_no_room_leaves_no_trace_in_batchnorm(build):
    with crowded(lambda images: images <= 2):
        assert learn(build(), EAGER, [4]).network.backbone.norm1.num_batches_tracked == 2


@pytest.mark.parametrize(('kind', 'settings'), [('nun', {}), ('plain', dict(backbone=VIT))])
def test_recomputing_is_tried_before_splitting(kind, settings, build):
    model = build(kind, **settings)
    part = model.unfolding if kind == 'nun' else model.backbone
    with crowded(lambda images: part.recompute):
        step = learn(model, EAGER, [2])
    assert_alike(step, learn(build(kind, **settings), EAGER, [2]))
    assert step.fitter.at_once is None


def test_recomputing_spares_the_vits_activations(build):
    backbone, kept = build(backbone=VIT).backbone, []
    for backbone.recompute in (False, True):
        kept.append(fitting.kept_bytes(backbone.token_maps, [torch.rand(2, 3, 64, 64)]))
    assert kept[1] < kept[0] / 2


def test_prediction_shrinks_its_batch(build):
    backend = assert_predicts(build(), REPLAYS, 7, 3, during=lambda: crowded(lambda images: images <= 2))
    assert backend.fitter.at_once == 2


def test_a_graph_that_has_no_room_for_one_image_is_given_up(build, monkeypatch):
    monkeypatch.setattr(graphs, 'capture', mock.Mock(side_effect=torch.OutOfMemoryError))
    assert_alike(learn(build(), REPLAYS, [1]), learn(build(), EAGER, [1]))


def test_no_room_for_one_image_is_one_line(build):
    with crowded(lambda images: False):
        with pytest.raises(MmcosError, match='even one image.*--size'):
            learn(build(), REPLAYS)
        with pytest.raises(MmcosError, match='even one image.*--device cpu'):
            assert_predicts(build(), EAGER)


def test_a_process_that_shares_batchnorm_never_repeats_a_pass(build):
    model, fits = build(), mock.Mock(return_value=False)
    model.spare = nn.SyncBatchNorm(1)
    with crowded(fits), pytest.raises(MmcosError, match='SyncBN.*batch_size'):
        learn(model, COMPILED)
    assert fits.call_count == 1


@pytest.mark.parametrize(('steps', 'recaptured'), [(1, False), (4, True)])
def test_a_batch_that_has_no_room_beside_the_graph_takes_its_place(steps, recaptured, build, monkeypatch):
    monkeypatch.setattr(stepping, 'WORTH_CAPTURING', 3)
    counts, step = [2] * steps + [3, 2], make_step(build(), REPLAYS, accumulative_counts=99)
    with crowded(lambda images: images != 3 or not step.stepper.graph):
        for seed, count in enumerate(counts):
            step(stacked(count, seed))
    assert (step.stepper.graph is not None) == recaptured and step.fitter.at_once is None
    assert_alike(step, learn(build(), EAGER, counts))


@pytest.mark.parametrize(('free', 'recomputes'), [(2**20, True), (2**40, False)])
def test_nun_recomputes_only_where_the_card_lacks_room(free, recomputes, build, monkeypatch):
    monkeypatch.setattr(fitting, 'free_bytes', lambda device: free)
    assert learn(build('nun', recompute='auto'), EAGER, [3]).network.unfolding.recompute == recomputes


def test_room_is_judged_without_holding_the_activations():
    storages = []

    def forward(values):
        for _ in range(10):
            values = values.exp().sin()  # both keep the one tensor between them
            storages.append(weakref.ref(values.untyped_storage()))
            values = values.cos()
        assert not any(storage() for storage in storages)

    assert fitting.kept_bytes(forward, [torch.zeros(100, requires_grad=True)]) == 20 * 400
