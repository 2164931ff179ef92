"""The priors run their real libraries on random weights, with no network."""

import copy
import re
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image
from scipy.stats import rankdata
from torch import nn
from torchvision.transforms.functional import to_pil_image

from mmcos.errors import MmcosError
from mmcos.nn.nun.priors import DACLIPPrompt, PyIQAQuality
from mmcos.nn.nun.priors.frozen import Frozen
from mmcos.nn.nun.priors.iqa import mean_rank
from mmcos.nn.scan import mamba_scan


@pytest.fixture(autouse=True)
def seeded_and_offline(monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setattr('huggingface_hub.constants.HF_HUB_OFFLINE', True)


@pytest.mark.parametrize(
    ('module', 'use', 'command'),
    [
        ('open_clip', DACLIPPrompt, 'pip install -e ".[daclip]"'),
        ('pyiqa', PyIQAQuality, 'pip install -e ".[iqa]"'),
        (
            'mamba_ssm.ops.selective_scan_interface',
            lambda: mamba_scan(*torch.zeros(5, 1)),
            'MAMBA_KEEP_CUDA_BUILD=TRUE pip install --no-build-isolation -e ".[mamba]"',
        ),
    ],
)
def test_a_missing_package_gets_one_line_with_the_command(monkeypatch, module, use, command):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(MmcosError, match=re.escape(command)) as error:
        use()
    assert '\n' not in str(error.value)


@pytest.mark.parametrize('settings', [dict(metrics=[]), dict(metrics='niqe'), dict(pretrained=False)])
def test_wrong_metrics_name_valid_ones(settings):
    with pytest.raises(MmcosError, match='topiq_nr'):
        PyIQAQuality(**settings)


def test_mean_rank_ignores_scales_and_shares_ties():
    scores = torch.randint(4, (3, 5, 4)) * torch.tensor([0.01, 1, 100])[:, None, None]
    np.testing.assert_allclose(mean_rank(scores), rankdata(scores, axis=-1).mean(0) - 1, atol=1e-6)


def test_a_frozen_network_is_no_part_of_its_owner():
    network, owner = nn.Sequential(nn.Conv2d(3, 2, 1), nn.Dropout()), nn.Module()
    owner.prior = Frozen(network)
    owner.train().half()
    assert not owner.state_dict() and not list(owner.parameters())
    assert copy.deepcopy(owner).prior.network is network

    images = torch.rand(2, 3, 4, 4, requires_grad=True)
    with torch.autocast('cpu'):
        out = owner.prior(images)
    assert torch.equal(out, network[0](images)) and not out.requires_grad


@pytest.fixture(scope='module')
def daclip(tmp_path_factory):
    """A random open_clip ViT-B/32 image tower, and a checkpoint that holds it as DA-CLIP's controller."""
    open_clip = pytest.importorskip('open_clip')
    torch.manual_seed(0)
    config = open_clip.get_model_config('ViT-B-32')
    config['text_cfg'].update(layers=1, vocab_size=8)
    tower = open_clip.CLIP(**config).visual.eval()
    state = {
        'module.visual_control.' + key.replace('transformer.', 'transformer.transformer.'): value
        for key, value in tower.state_dict().items()
    }
    state['module.visual_control.transformer.zero_modules.0.weight'] = torch.zeros(768, 768)
    state['module.visual.proj'] = state['module.clip.visual.proj'] = torch.zeros(768, 512)
    path = tmp_path_factory.mktemp('daclip') / 'daclip.pt'
    torch.save({'epoch': 1, 'state_dict': state}, path)
    yield tower, str(path)
    path.unlink()


@pytest.mark.slow
@pytest.mark.parametrize('size', [(90, 131), (400, 300)])
def test_daclip_matches_open_clips_own_pipeline(daclip, size):
    import open_clip

    tower, path = daclip
    pixels = (F.interpolate(torch.rand(2, 3, 12, 12), size, mode='bilinear') * 255).byte()
    transform = open_clip.image_transform(224, is_train=False)
    batch = torch.stack([transform(Image.fromarray(image.permute(1, 2, 0).numpy())) for image in pixels])
    prior, images = DACLIPPrompt(path).train(), (pixels / 255).requires_grad_()
    prompt = prior(images)
    # PIL rounds its resized image to 8 bits.
    torch.testing.assert_close(prompt, tower(batch), atol=0.02, rtol=0)
    assert prompt.shape == (2, prior.dim) and not prompt.requires_grad and not prior.state_dict()
    with torch.autocast('cpu'):
        assert torch.equal(copy.deepcopy(prior)(images), prompt)


@pytest.mark.slow
def test_daclip_comes_from_the_hub_by_default(daclip, monkeypatch):
    hub = {('weblzw/daclip-uir-ViT-B-32-irsde', 'daclip_ViT-B-32.pt'): daclip[1]}
    monkeypatch.setattr('huggingface_hub.hf_hub_download', lambda *name, revision: hub[name])
    assert torch.equal(DACLIPPrompt().controller.network.proj, daclip[0].proj)
    hub.clear()
    with pytest.raises(MmcosError, match='daclip_ViT-B-32.pt as DIR/'):
        DACLIPPrompt()


@pytest.mark.slow
@pytest.mark.parametrize(
    ('content', 'message'),
    [
        (None, 'not a file'),
        ({'visual.proj': torch.zeros(768, 512)}, 'Missing key'),
        ({'state_dict': {}, 'object': Path('any')}, 'plain tensors'),
    ],
)
def test_daclip_loads_strictly(tmp_path, content, message):
    pytest.importorskip('open_clip')
    if content:
        torch.save(content, tmp_path / 'weights.pt')
    with pytest.raises(MmcosError, match=message):
        DACLIPPrompt(str(tmp_path / 'weights.pt'))


@pytest.mark.slow
@pytest.mark.parametrize(
    ('name', 'message'), [('proj', 'size mismatch for proj'), ('other', 'Unexpected.*other')]
)
def test_daclip_names_one_wrong_weight(daclip, monkeypatch, name, message):
    state = torch.load(daclip[1], mmap=True)['state_dict'] | {f'module.visual_control.{name}': torch.zeros(3)}
    monkeypatch.setattr(torch, 'load', lambda *_, **__: state)
    with pytest.raises(MmcosError, match=message):
        DACLIPPrompt(daclip[1])


def one_by_one(metric, candidates):
    return torch.tensor([[metric(image[None].clamp(0, 1)).item() for image in row] for row in candidates])


@pytest.mark.slow
def test_topiq_and_musiq_score_each_candidate_as_pyiqa_does():
    pytest.importorskip('pyiqa')
    candidates = torch.randn(2, 3, 3, 48, 64) * torch.rand(2, 3, 1, 1, 1) + torch.rand(2, 3, 3, 1, 1)
    both = PyIQAQuality(['topiq_nr', 'musiq'], pretrained=False).train()
    expected = torch.stack([one_by_one(scorer.network, candidates) for scorer in both.scorers.values()])
    with torch.autocast('cpu'):
        np.testing.assert_allclose(both(candidates), rankdata(expected, axis=-1).mean(0) - 1)
    assert not both.state_dict()


@pytest.fixture
def tiny_qalign(tmp_path, monkeypatch):
    """A small random Q-Align, in a local folder that transformers prefers to the hub's of that name."""
    pytest.importorskip('pyiqa')
    from pyiqa.archs.q_align.modeling_mplug_owl2 import MPLUGOwl2Config, MPLUGOwl2LlamaForCausalLM
    from transformers import CLIPImageProcessor, LlamaTokenizer

    monkeypatch.chdir(tmp_path)
    folder = 'q-future/one-align'
    tokenizer = LlamaTokenizer()
    tokenizer.add_tokens(['excellent', 'good', 'fair', 'poor', 'bad', 'is'])
    tokenizer.save_pretrained(folder)
    CLIPImageProcessor(size=28, crop_size=28).save_pretrained(folder)
    small = dict(hidden_size=16, intermediate_size=16, num_hidden_layers=1, num_attention_heads=2)
    visual = dict(
        visual_model=dict(small, image_size=28),
        visual_abstractor=dict(small, encoder_hidden_size=16, num_learnable_queries=32, grid_size=2),
    )
    config = MPLUGOwl2Config(visual, vocab_size=len(tokenizer), **small)
    model = MPLUGOwl2LlamaForCausalLM(config).half().eval()
    # With its own small initial weights, the score would barely depend on the image.
    for weight in model.parameters():
        if weight.ndim > 1:
            nn.init.normal_(weight, std=0.3)
    model.save_pretrained(folder)
    return model


@pytest.mark.slow
def test_qalign_scores_a_batch_one_image_at_a_time(tiny_qalign):
    candidates = torch.rand(2, 3, 3, 1, 1).expand(-1, -1, -1, 20, 30)
    scores = PyIQAQuality('qalign')(candidates)
    expected = tiny_qalign.score([to_pil_image(image) for image in candidates.flatten(0, 1)])
    torch.testing.assert_close(scores, expected.float().view(2, 3), atol=0.005, rtol=0)
    assert scores.std() > 0.02


@pytest.mark.slow
def test_nun_takes_a_training_step_with_both_priors(daclip):
    pytest.importorskip('pyiqa')
    from mmengine.registry import DefaultScope
    from mmengine.structures import PixelData
    from mmseg.registry import MODELS
    from mmseg.structures import SegDataSample

    import mmcos.register  # noqa: F401
    from mmcos.apis.run_config import load_config

    small = {
        'model.backbone': dict(_delete_=True, type='ResNet', depth=18, stem_channels=8, base_channels=8),
        'model.decode_head.in_channels': [8, 16, 32, 64],
        'model.stages': 2,
        'model.iterations': (2, 2),
        'model.prompt.weights': daclip[1],
        'model.quality': dict(metrics=['topiq_nr', 'musiq'], pretrained=False),
    }
    config = load_config('nun_pvtv2_cod10k-combined_priors', small).model
    with DefaultScope.overwrite_default_scope('mmseg'):
        model = MODELS.build(config).train()
    sample = SegDataSample(gt_sem_seg=PixelData(data=torch.randint(2, (1, 64, 64))))
    with torch.autocast('cpu'):
        losses = model.loss(torch.rand(1, 3, 64, 64), [sample])
    model.parse_losses(losses)[0].backward()
    assert all(weight.grad is not None and weight.grad.isfinite().all() for weight in model.parameters())
    # The smallest of the three frozen networks has 27 million weights.
    assert sum(value.numel() for value in model.state_dict().values()) < 5e6
