import copy
import re
import shlex

import pytest
import torch
from mmengine.config import DictAction

from mmcos.apis.train import train
from mmcos.errors import MmcosError
from mmcos.nn.norm import SharedNorm
from mmcos.nn.nun.blocks import unpack
from mmcos.nn.nun.sodun import foreground_share, mask_gradient_step
from tests import tiny

PYRAMID = dict(
    in_channels=[4, 8, 16, 32], in_index=[0, 1, 2, 3], channels=8, norm_cfg=dict(type='BN'), num_classes=2
)
BINARY = dict(out_channels=1, threshold=0.5)
HEADS = {
    'own': dict(type='NUNHead', in_channels=[4, 8, 16, 32], channels=8),
    'drrnet': dict(type='DRRNetHead', in_channels=[4, 8, 16, 32], channels=8),
    'segformer': dict(type='SegformerHead', **PYRAMID, **BINARY),
    'upernet': dict(type='UPerHead', **PYRAMID, **BINARY),
    'two channels, one level': dict(type='FCNHead', in_channels=32, in_index=3, channels=8, num_classes=2),
}


def plain_config(tmp_path, head):
    model = tiny.config(tmp_path, 'plain').model
    model.decode_head = copy.deepcopy(head)
    return model


@pytest.mark.parametrize('head', HEADS)
def test_a_fresh_nun_predicts_what_the_wrapped_model_predicts(head, tmp_path):
    config = plain_config(tmp_path, HEADS[head])
    plain = tiny.perturb(tiny.build(config))
    plain(torch.randn(2, 3, 64, 64))  # gives it statistics
    nun = tiny.build({**config, 'type': 'NUN'}, seed=1)
    missing, spare = nun.load_state_dict(plain.state_dict(), strict=False)
    assert not spare and all(key.startswith('unfolding.') for key in missing)
    tiny.total_loss(nun, tiny.batch()).backward()  # must leave those statistics alone
    data = tiny.batch(size=(64, 70))
    expected = tiny.probabilities(plain, data)
    expected = expected.softmax(1)[:, 1:] if expected.shape[1] == 2 else expected
    torch.testing.assert_close(tiny.probabilities(nun, data), expected, atol=1e-4, rtol=0)
    torch.testing.assert_close(nun.test_step(data)[0].restored.data, data['inputs'][0].flip(0) / 255)


def test_a_run_warm_starts_from_the_wrapped_models_checkpoint(trained, generated, tmp_path):
    plain = trained('plain')[1]
    options = {'load_from': str(plain), 'optim_wrapper.optimizer.lr': 0.0, 'train_cfg.max_iters': 2}
    warm = tiny.weights(train(tiny.config(tmp_path, 'nun', generated, options)))
    assert all(torch.equal(warm[key], value) for key, value in tiny.weights(plain).items())


@pytest.mark.parametrize(
    ('head', 'named'),
    [
        (dict(type='DAHead', in_channels=32, channels=8, pam_channels=4, num_classes=2), 'DAHead'),
        (dict(type='OCRHead', in_channels=32, channels=8, ocr_channels=4, num_classes=2), 'OCRHead'),
        (dict(type='Mask2FormerHead', num_classes=2), 'Mask2FormerHead'),
        (dict(type='FCNHead', in_channels=32, channels=8, num_classes=19), 'FCNHead with 19 classes'),
        ([HEADS['upernet'], dict(type='PointHead')], 'PointHead'),
    ],
)
def test_other_heads_are_refused_by_name(head, named, tmp_path):
    with pytest.raises(MmcosError, match=named):
        tiny.build({**plain_config(tmp_path, head), 'type': 'NUN'})


def test_norms_without_statistics_become_per_sample(tmp_path):
    model = tiny.build(tiny.config(tmp_path, 'nun').model)
    loaded = model.backbone.bn1
    loaded.running_mean += 0.5
    tiny.total_loss(model, tiny.batch())
    norms = [module for module in model.modules() if isinstance(module, SharedNorm)]
    assert [norm for norm in norms if not norm.per_sample] == [loaded] and len(norms) > 1
    assert (loaded.running_mean == 0.5).all()


def test_mmcvs_sync_batch_norm_is_shared_too(tmp_path):
    head = {**HEADS['segformer'], 'norm_cfg': dict(type='SyncBN')}
    model = tiny.build({**plain_config(tmp_path, head), 'type': 'NUN'})
    assert isinstance(model.decode_head.fusion_conv.bn, SharedNorm)


def test_the_next_stage_gets_each_samples_best_iterate(tmp_path):
    model = tiny.perturb(tiny.build(tiny.config(tmp_path, 'nun').model)).eval()
    model.unfolding.quality.forward = lambda small: torch.tensor([[3.0, 2, 1], [1, 3, 2]])[
        :, : small.shape[1]
    ]
    seen = []
    model.unfolding.masks[1].register_forward_pre_hook(lambda _, args: seen.append(args[1]))
    result = model.unfold(torch.rand(2, 3, 64, 64), second_best_at=(2,))
    first, last = result.iterates
    assert torch.equal(seen[0], torch.stack([first[0][0], first[1][1]]))
    assert torch.equal(seen[1], torch.stack([first[1][0], first[2][1]]))
    assert torch.equal(result.restored, unpack(torch.stack([last[0][0], last[1][1]]), (64, 64)))


def test_skipping_the_last_restoration_keeps_the_mask(tmp_path):
    model = tiny.perturb(tiny.build(tiny.config(tmp_path, 'nun').model)).eval()
    inputs = torch.rand(1, 3, 64, 64)
    full, short = model.unfold(inputs), model.unfold(inputs, restore=False)
    assert torch.equal(full.logits[-1], short.logits[-1]) and len(short.iterates) == len(full.iterates) - 1


def test_recomputing_gives_the_same_gradients(tmp_path):
    gradients = []
    for recompute in (False, True):
        model = tiny.perturb(
            tiny.build(tiny.config(tmp_path, 'nun', options={'model.recompute': recompute}).model)
        )
        tiny.total_loss(model, tiny.batch()).backward()
        gradients.append([parameter.grad for parameter in model.parameters()])
    torch.testing.assert_close(*gradients)


def documented_ablations():
    table = (tiny.REPO / 'docs/nun.md').read_text().split('## Ablations')[1].split('\n## ')[0]
    return [options for options in re.findall(r'`(model\.[^`]+)`', table) if 'PyIQA' not in options]


@pytest.mark.parametrize('options', documented_ablations())
def test_each_documented_ablation_changes_the_loss_and_leaves_no_weight_unused(options, tmp_path):
    def loss(changes):
        changes = {'model.stages': 4, 'model.iterations': (4, 3, 3, 2), **changes}
        model = tiny.perturb(tiny.build(tiny.config(tmp_path, 'nun', options=changes).model))
        value = tiny.total_loss(model, tiny.batch())
        value.backward()
        assert all(parameter.grad is not None for parameter in model.parameters())
        return value.item()

    pairs = (option.split('=') for option in shlex.split(options))
    assert loss({key: DictAction._parse_iterable(value) for key, value in pairs}) != loss({})


@pytest.mark.parametrize(
    'options', [{'model.stages': 3}, {'model.encode_stages': [2]}, {'model.mixer': 'rnn'}]
)
def test_a_wrong_setting_is_named(options, tmp_path):
    with pytest.raises(MmcosError, match=next(iter(options))):
        tiny.build(tiny.config(tmp_path, 'nun', options=options).model)


@pytest.mark.parametrize('kind', ['nun', 'drrnet', 'plain'])
def test_the_teacher_sees_the_clean_image(kind, tmp_path):
    model = tiny.build(tiny.config(tmp_path, kind, options={'model.clean_teacher': True}).model).eval()

    def losses(data):
        return model(**model.data_preprocessor(data, training=True), mode='loss')

    dark, clean = tiny.batch(), tiny.batch()
    clean['inputs'] = [sample.gt_clean.data.flip(0) for sample in clean['data_samples']]
    on_dark, on_clean = losses(dark), losses(clean)
    torch.testing.assert_close(on_dark['loss_teacher'], on_clean['loss_teacher'])
    assert on_dark['loss_features'] > 0.001 > on_clean['loss_features']


def test_the_degraded_images_features_move_towards_the_teachers_and_not_back(tmp_path):
    model = tiny.build(tiny.config(tmp_path, 'plain', options={'model.clean_teacher': True}).model).eval()
    degraded, clean = (torch.rand(2, 3, 64, 64, requires_grad=True) for _ in range(2))
    model.losses(degraded, torch.zeros(2, 64, 64, dtype=torch.long), clean)['loss_features'].backward()
    assert clean.grad is None and degraded.grad.any()


@pytest.mark.parametrize('head', ['drrnet', 'segformer', 'upernet'])
def test_a_fresh_nun_of_one_stage_has_the_loss_of_its_baseline(head, tmp_path):
    config = plain_config(
        tmp_path, {**HEADS[head], 'loss_decode': dict(type='StructureLoss'), 'dropout_ratio': 0}
    )
    plain = tiny.build({**config, 'shared_norms': True}).eval()
    nun = tiny.build({**config, 'type': 'NUN', 'stages': 1, 'iterations': (1,)}).eval()
    nun.load_state_dict(plain.state_dict(), strict=False)
    ours, theirs = (
        model(**model.data_preprocessor(tiny.batch(), True), mode='loss') for model in (nun, plain)
    )
    torch.testing.assert_close(ours['loss_structure'], theirs['decode.loss_structure'])


def test_the_background_leaves_the_next_mask_step_something_to_correct(tmp_path):
    model = tiny.build(tiny.config(tmp_path, 'nun').model).eval()
    images = 0.2 + torch.rand(1, 3, 64, 64) / 2
    result = model.unfold(images)
    mask, background = result.logits[0].sigmoid(), unpack(result.backgrounds[0], (64, 64))
    stepped = mask_gradient_step(images, mask, background, model.unfolding.masks[1].step)
    assert (stepped - mask).abs().mean() > 0.01 and (
        stepped - foreground_share(images, background)
    ).abs().mean() > 0.05


def test_weights_decide_whether_a_model_rebuilds(tmp_path):
    model = tiny.build(tiny.config(tmp_path, 'nun', options={'model.rebuild': True}).model).eval()
    images = torch.rand(1, 3, 64, 64)
    assert (model.segment(images, restore=True).restored - images).abs().mean() > 0.02
    model.load_state_dict({key: value for key, value in model.state_dict().items() if 'rebuilds' not in key})
    torch.testing.assert_close(model.segment(images, restore=True).restored, images)
