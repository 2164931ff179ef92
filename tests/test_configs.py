import functools
import json
import shutil

import pytest
import torch
from mmengine.dataset import Compose

import mmcos
from mmcos.apis import test as testing
from mmcos.apis.configs import packaged_configs
from mmcos.apis.run_config import load_config
from mmcos.apis.train import train
from mmcos.checkpoints.fit import skip_pretrained
from mmcos.cli import main
from mmcos.runs import typed_parts
from tests import tiny

CONFIGS = list(packaged_configs())
loaded = functools.cache(load_config)


@pytest.mark.parametrize('name', CONFIGS)
def test_every_config_has_one_size_and_the_degradation_of_its_name(name):
    cfg = loaded(name)
    tiny.init_default_scope('mmseg')
    for pipeline in (
        cfg.test_pipeline,
        cfg.tta_pipeline,
        (cfg.train_dataloader or cfg.test_dataloader).dataset.pipeline,
    ):
        Compose(pipeline)
    parts = list(typed_parts(cfg))
    assert (
        len({tuple(part.size) for part in parts if part.type in ('ResizeInput', 'RandomTile', 'TileInput')})
        == 1
    )
    named = [
        preset for preset in ('low-light', 'haze', 'combined') if preset in name.replace('demo', 'combined')
    ]
    presets = [part.preset for part in parts if part.type == 'Degrade']
    assert {one[0] if isinstance(one, list) else one for one in presets} == set(named or [None])


def distinct_models():
    # The priors' config takes its step in tests/nn/test_priors.py, which has their libraries.
    models = {
        json.dumps(loaded(name).model.to_dict(), sort_keys=True): name
        for name in CONFIGS
        if 'priors' not in name
    }
    return models.values()


@pytest.mark.slow
@pytest.mark.parametrize('name', distinct_models())
def test_each_distinct_model_takes_a_training_step(name):
    cfg = load_config(name)
    skip_pretrained(cfg.model)
    model = tiny.build(cfg.model)
    loss = tiny.total_loss(model, tiny.batch())
    loss.backward()
    assert (
        loss.isfinite()
        and [key for key, p in model.named_parameters() if p.requires_grad and p.grad is None] == []
    )
    before = next(model.decode_head.parameters()).clone()
    torch.optim.Adam(model.parameters(), fused=True).step()
    only_restores = cfg.model.get('loss_mask', {}).get('loss_weight') == 0
    assert only_restores or not torch.equal(before, next(model.decode_head.parameters()))


def test_the_headline_config_trains_and_tests_on_the_cod_bundle(generated, tmp_path):
    for folder, split in (
        ('TrainDataset', 'train'),
        ('TestDataset/CAMO', 'test'),
        ('TestDataset/NC4K', 'test'),
    ):
        shutil.copytree(generated / split / 'images', tmp_path / 'cod' / folder / 'Imgs')
        shutil.copytree(generated / split / 'masks', tmp_path / 'cod' / folder / 'GT')
    options = {'model.backbone.weights': None, 'train_dataloader.batch_size': 10, 'train_cfg.max_epochs': 1}
    cfg = load_config('nun_pvtv2_cod10k', options, tmp_path / 'run', data_root=str(tmp_path / 'cod'), size=32)
    scores = testing.test(cfg, train(cfg))
    assert (
        scores.keys() == {'CAMO', 'NC4K'} and scores['CAMO']['psnr'] < 100
    )  # DeRUN is no longer the identity
    shutil.rmtree(tmp_path / 'run')  # a gigabyte


def test_drrnet_has_the_papers_size():
    cfg = load_config('drrnet_pvtv2_cod10k', {'model.backbone.weights': None})
    assert sum(p.numel() for p in tiny.build(cfg.model).parameters()) == pytest.approx(89.11e6, rel=0.03)


def test_a_copied_config_stands_alone_and_is_not_overwritten(tmp_path):
    assert main(['configs', 'nun_r18_polyp-quick', str(tmp_path)]) == 0
    copy = load_config(tmp_path / 'nun_r18_polyp-quick.py')
    assert copy.to_dict() == loaded('nun_r18_polyp-quick').to_dict()
    assert main(['configs', 'nun_r18_polyp-quick', str(tmp_path)]) == 1


def test_the_documented_config_wraps_one_of_mmsegs_own(generated, tmp_path):
    page = (tiny.REPO / 'docs/nun.md').read_text()
    (tmp_path / 'mine.py').write_text('_base_ = ' + page.split('```python\n_base_ = ')[1].split('```')[0])
    options = {'train_cfg.max_iters': 1, 'train_dataloader.batch_size': 2}
    cfg = load_config(tmp_path / 'mine.py', options, tmp_path / 'run', data_root=str(generated), size=64)
    predictor = mmcos.load(train(cfg))
    assert type(predictor.backend.model.backbone).__name__ == 'MixVisionTransformer'
    assert predictor(next((generated / 'test/images').iterdir())).restored.shape == (80, 80, 3)
