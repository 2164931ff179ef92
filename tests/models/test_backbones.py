import copy
import re

import pytest
import timm
import torch
import torch.nn.functional as F
from mmengine.optim import build_optim_wrapper
from safetensors.torch import save_file

from mmcos.apis.run_config import load_config
from mmcos.checkpoints.builtin import builtin_models
from mmcos.checkpoints.fit import initialise, skip_pretrained
from mmcos.checkpoints.format import read_checkpoint
from mmcos.errors import MmcosError
from mmcos.models import TimmEncoder, VitPyramid
from mmcos.nn.fast import fold
from tests import tiny

VIT = 'test_vit'


def saved(name, tmp_path):
    torch.manual_seed(0)
    source = timm.create_model(name).eval()
    torch.save(source.state_dict(), tmp_path / 'weights.pth')
    return source, str(tmp_path / 'weights.pth')


def model_of(tmp_path, kind, **backbone):
    return tiny.build(
        tiny.config(tmp_path, kind, options={'model.backbone': dict(_delete_=True, **backbone)}).model
    )


@pytest.mark.parametrize('name', [VIT, 'vit_small_patch14_reg4_dinov2', 'deit3_small_patch16_224'])
def test_the_tokens_are_timms_own_at_another_size(name, tmp_path):
    source, weights = saved(name, tmp_path)
    backbone = VitPyramid(name, weights).eval()
    backbone.init_weights()
    images, patch = torch.randn(2, 3, 48, 80), source.patch_embed.patch_size[0]
    source.set_input_size((3 * patch, 5 * patch))
    scaled = F.interpolate(images, (3 * patch, 5 * patch), mode='bilinear')
    expected = source.forward_intermediates(scaled, backbone.taps, norm=True, intermediates_only=True)
    torch.testing.assert_close(backbone.token_maps(images), torch.cat(expected, 1), atol=1e-4, rtol=0)


@pytest.mark.parametrize('kind', ['nun', 'drrnet', 'plain'])
@pytest.mark.parametrize('size', [(64, 64), (67, 45), (33, 98)])
def test_every_model_takes_a_vit_at_any_size(kind, size, tmp_path):
    model = model_of(tmp_path, kind, type='VitPyramid', model_name=VIT, weights=None)
    assert tiny.total_loss(model, tiny.batch(2, size)).isfinite()
    assert tiny.probabilities(model, tiny.batch(1, size)).shape == (1, 1, *size)


@pytest.mark.parametrize(('tuning', 'trained'), [('frozen', set()), ('adapters', {True}), ('full', {False})])
def test_tuning_decides_what_is_trained(tuning, trained):
    vit = VitPyramid(VIT, None, tuning).vit
    assert {
        '.up.' in name or '.down.' in name for name, p in vit.named_parameters() if p.requires_grad
    } == trained


def test_merged_adapters_give_the_same_maps():
    fresh, images = VitPyramid(VIT, None).eval(), torch.randn(1, 3, 64, 64)
    tuned = tiny.perturb(copy.deepcopy(fresh), 0.3)
    expected = tuned(images)
    fold(tuned), fold(tuned)
    torch.testing.assert_close(tuned(images), expected, atol=1e-4, rtol=0)
    assert not torch.allclose(
        tuned.vit.blocks[0].mlp.fc1.weight, fresh.vit.blocks[0].mlp.fc1.weight, atol=1e-2
    )


def test_the_optimiser_has_a_group_for_each_rate_and_decays_by_layer():
    options = {
        'model.backbone': dict(model_name=VIT, weights=None, tuning='full'),
        'optim_wrapper.paramwise_cfg.layer_decay': 0.5,
    }
    cfg = load_config('baseline_dinov2-s_cod', options)
    model = tiny.build(cfg.model)
    optimiser = build_optim_wrapper(model, cfg.optim_wrapper).optimizer
    settings = {
        p: (group['lr'], group['weight_decay']) for group in optimiser.param_groups for p in group['params']
    }
    vit = model.backbone.vit
    assert len(optimiser.param_groups) == len(set(settings.values())) and optimiser.defaults['fused']
    assert settings[model.backbone.mix.weight] == (1e-3, 0.05) and settings[model.backbone.mix.bias] == (
        1e-3,
        0,
    )
    assert [settings[block.attn.qkv.weight][0] for block in vit.blocks[-2:]] == [2.5e-4, 5e-4]
    assert settings[vit.pos_embed] == (5e-4 / 2 ** len(vit.blocks), 0)


def test_each_backbone_points_to_the_other():
    with pytest.raises(MmcosError, match='VitPyramid'):
        TimmEncoder(VIT, None).init_weights()
    with pytest.raises(MmcosError, match='TimmEncoder'):
        VitPyramid('resnet18')


@pytest.mark.parametrize('mean', [[123.675, 116.28, 103.53], [0.0, 10.0, 20.0]])
def test_a_model_gets_the_normalisation_of_its_own_weights(mean, tmp_path):
    backbone = dict(_delete_=True, type='TimmEncoder', model_name='test_resnet', weights=None)
    options = {'model.backbone': backbone, 'model.data_preprocessor.mean': mean}
    model, images = (
        tiny.build(tiny.config(tmp_path, 'plain', options=options).model).eval(),
        torch.rand(1, 3, 64, 64),
    )
    assert model.backbone.network.pretrained_cfg['mean'] == (0.5, 0.5, 0.5)
    torch.testing.assert_close(
        model.encode(images), model.backbone.network(2 * images - 1), atol=1e-4, rtol=1e-4
    )


def test_swin_gives_its_channels_first_at_any_size(tmp_path):
    model = model_of(
        tmp_path, 'plain', type='TimmEncoder', model_name='swin_tiny_patch4_window7_224', weights=None
    )
    assert [maps.shape[1:] for maps in model.encode(torch.rand(1, 3, 64, 96))][::3] == [
        (96, 16, 24),
        (768, 2, 3),
    ]


def test_weights_that_lack_one_kernel_are_refused(tmp_path):
    source, weights = saved('resnet10t', tmp_path)
    torch.save(
        {key: value for key, value in source.state_dict().items() if key != 'layer3.0.conv1.weight'}, weights
    )
    with pytest.raises(MmcosError, match='layer3.0.conv1'):
        TimmEncoder('resnet10t', weights).init_weights()


@pytest.fixture
def offline(monkeypatch):
    """The downloads that were tried."""
    tried = []

    def download(repository, file, revision):
        tried.append((repository, revision))
        raise ConnectionError

    monkeypatch.delenv('MMCOS_BACKBONES', raising=False)
    monkeypatch.setattr('huggingface_hub.try_to_load_from_cache', lambda *_, **__: None)
    monkeypatch.setattr('huggingface_hub.hf_hub_download', download)
    return tried


def test_offline_training_names_a_pinned_file_and_then_starts_from_it(offline, tmp_path, monkeypatch):
    backbone = TimmEncoder('resnet18')
    advice = r'timm/resnet18.a1_in1k/resolve/[0-9a-f]{40}/model.safetensors as DIR/(\S+), and set (\w+)=DIR'
    with pytest.raises(MmcosError, match=advice) as error:
        backbone.init_weights()
    name, variable = re.search(advice, str(error.value)).groups()
    source = timm.create_model('resnet18')
    save_file(source.state_dict(), tmp_path / name)
    monkeypatch.setenv(variable, str(tmp_path))
    backbone.init_weights()
    assert torch.equal(backbone.network.conv1.weight, source.conv1.weight)
    assert len(offline) == 1 and len(offline[0][1]) == 40


@pytest.mark.parametrize('name', builtin_models())
def test_a_built_in_model_asks_for_a_pinned_backbone(offline, name):
    with pytest.raises(MmcosError, match='Could not download'):
        read_checkpoint(name)
    assert re.fullmatch('[0-9a-f]{40}', offline[0][1])


def test_a_checkpoint_fetches_nothing_for_a_subclass_of_a_backbone(monkeypatch):
    monkeypatch.setitem(tiny.MODELS.module_dict, 'Own', type('Own', (TimmEncoder,), {}))
    model = dict(type='Segmentor', backbone=dict(type='Own', model_name='resnet18'))
    skip_pretrained(model)
    assert model['backbone']['weights'] is None


def test_mmsegs_backbones_start_from_a_file_that_fits(tmp_path):
    source = tiny.build(tiny.config(tmp_path, 'plain').model, seed=5).backbone
    torch.save(source.state_dict(), tmp_path / 'resnet.pth')
    options = {'model.backbone.init_cfg': dict(type='Pretrained', checkpoint=str(tmp_path / 'resnet.pth'))}
    initialise(model := tiny.MODELS.build(tiny.config(tmp_path, 'plain', options=options).model))
    assert torch.equal(model.backbone.conv1.weight, source.conv1.weight)
    with pytest.raises(MmcosError, match='lacks'):
        initialise(
            tiny.MODELS.build(
                tiny.config(tmp_path, 'plain', options={**options, 'model.backbone.depth': 34}).model
            )
        )
