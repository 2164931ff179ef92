import re
import runpy
import shutil
from pathlib import Path

import cv2
import huggingface_hub
import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

import mmcos
from mmcos.apis.train import train
from mmcos.checkpoints import builtin
from mmcos.checkpoints.format import read_checkpoint, record_of
from mmcos.checkpoints.stored import stored_config
from mmcos.cli import main
from mmcos.errors import MmcosError
from mmcos.files import file_sha256
from mmcos.folders import DataFolder, all_pairs, read_truth
from mmcos.imaging.degradations import degrade, rng_for
from mmcos.imaging.reading import read_image
from mmcos.imaging.writing import write_image
from mmcos.settings import set_data
from tests import tiny

SHIPPED = builtin.builtin_models()
PHOTO = np.random.default_rng(0).integers(256, size=(50, 70, 3), dtype=np.uint8)
TOOLS = Path(__file__).parents[2] / 'tools'
pack = runpy.run_path(TOOLS / 'pack_model.py')['pack']


@pytest.fixture(scope='module')
def box(generated, tmp_path_factory):
    """A folder with a trained `model.pth`, the same model as the built-in `small`, and its backbone."""
    folder = tmp_path_factory.mktemp('box')
    backbone = dict(_delete_=True, type='VitPyramid', model_name='test_vit', weights=None)
    model = train(tiny.config(folder, 'drrnet', generated, {'model.backbone': backbone}, work_dir='.'))
    frozen = {
        key.removeprefix('backbone.vit.'): tensor.contiguous()
        for key, tensor in read_checkpoint(model)['state_dict'].items()
        if '.vit.' in key and '.up.' not in key and '.down.' not in key
    }
    (folder / 'backbones').mkdir()
    save_file(frozen, folder / 'backbones/test_vit.safetensors')
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv('MMCOS_BACKBONES', str(folder / 'backbones'))
        pack(model, folder / 'small.safetensors')
    return folder


@pytest.fixture
def small(box, tmp_path, monkeypatch):
    monkeypatch.setattr(builtin, 'FOLDER', box)
    monkeypatch.setenv('MMCOS_BACKBONES', str(shutil.copytree(box / 'backbones', tmp_path / 'backbones')))
    monkeypatch.chdir(tmp_path)
    return 'small'


def test_a_name_gives_the_maps_of_the_whole_checkpoint(small, box):
    packed, whole = (mmcos.load(model, fast=False)(PHOTO).logits for model in (small, box / 'model.pth'))
    assert np.abs(packed - whole).max() < 0.02 * np.ptp(whole)  # kernels are packed in half precision
    assert not any('patch_embed' in key for key in load_file(box / 'small.safetensors'))


def test_a_trained_backbone_is_not_packed_away(small, box):
    published = load_file('backbones/test_vit.safetensors')
    save_file(published | {'norm.bias': published['norm.bias'] + 1}, 'other.safetensors')
    shutil.move('other.safetensors', 'backbones/test_vit.safetensors')
    with pytest.raises(SystemExit, match='has trained backbone.vit.norm.bias'):
        pack(box / 'model.pth', Path('packed.safetensors'))


def test_packing_can_average_with_the_start(small, box):
    start = torch.load(box / 'model.pth')
    bias = start['state_dict']['backbone.mix.bias']
    expected = bias + 1
    bias += 2
    torch.save(start, 'start.pth')
    pack(box / 'model.pth', Path('mean.safetensors'), average_with=Path('start.pth'))
    assert torch.allclose(load_file('mean.safetensors')['backbone.mix.bias'], expected)


def test_packing_can_undo_a_shortcut_of_training(small, box, generated, tmp_path):
    backbone = dict(_delete_=True, type='VitPyramid', model_name='test_vit', weights=None)
    config = tiny.config(tmp_path, 'drrnet', generated, {'model.backbone': backbone})
    set_data(config, size=96)
    config.dump('large.py')
    pack(box / 'model.pth', Path('large.safetensors'), config='large.py')
    assert mmcos.load('large.safetensors').backend.info.size == (96, 96)


def test_a_name_can_be_tested_and_tuned_and_the_result_needs_no_backbone(small, generated, tmp_path):
    data = ['--data-root', str(generated)]
    assert main(['test', small, *data]) == 0 and (tmp_path / 'work_dirs/small/metrics.json').exists()
    options = [
        '--cfg-options',
        'train_cfg.max_iters=1',
        'optim_wrapper.optimizer.lr=0',
        '--work-dir',
        'tuned',
    ]
    assert main(['train', *data, '--load-from', small, *options]) == 0
    expected = read_checkpoint(small)['state_dict']['backbone.mix.weight'].float()
    shutil.rmtree('backbones')
    assert torch.equal(mmcos.load('tuned/model.pth', fast=False).backend.model.backbone.mix.weight, expected)


def test_a_file_of_that_name_wins(small, trained):
    shutil.copy(trained('nun')[1], small)
    assert mmcos.load(small).restores


def test_a_backbone_is_hashed_once_and_other_weights_are_still_refused(small, tmp_path, monkeypatch):
    monkeypatch.setattr('huggingface_hub.constants.HF_ASSETS_CACHE', tmp_path / 'cache')
    hashed = []
    monkeypatch.setattr('mmcos.fetching.file_sha256', lambda path: hashed.append(path) or file_sha256(path))
    mmcos.load(small), mmcos.load(small)
    assert len(hashed) == 1
    path = tmp_path / 'backbones/test_vit.safetensors'
    path.write_bytes(path.read_bytes()[:-1] + b'\x01')
    with pytest.raises(MmcosError, match='SHA-256 differs'):
        mmcos.load(small)


def test_offline_one_line_says_how_to_supply_the_backbone(small, monkeypatch):
    def offline(*args, **kwargs):
        raise ConnectionError

    monkeypatch.delenv('MMCOS_BACKBONES')
    monkeypatch.setattr(huggingface_hub, 'hf_hub_download', offline)
    with pytest.raises(MmcosError, match=r'^[^\n]*DIR/test_vit.safetensors, and set MMCOS_BACKBONES=DIR.$'):
        mmcos.load(small)


def test_models_lists_each_with_its_scores_and_terms(capsys):
    assert main(['models']) == 0
    listed = capsys.readouterr().out
    assert {'camouflage', 'camouflage-degraded', 'polyp'} <= set(SHIPPED) and all(
        f'# {name}\n' in listed for name in SHIPPED
    )
    assert listed.count('non-commercial') == len(SHIPPED)


@pytest.mark.parametrize('name', SHIPPED)
def test_a_card_names_a_recipe_of_the_same_model(name):
    recipe = tiny.load_config(re.findall(r'(?:mmcos train|--config) (\w\S+)', builtin.model_card(name))[-1])
    stored = stored_config(read_checkpoint(name, whole=False), name)
    assert stored.model.backbone.model_name == recipe.model.backbone.model_name
    assert stored.model.decode_head == recipe.model.decode_head
    assert list(stored.test_pipeline[1].size) == list(recipe.test_pipeline[1].size)


@pytest.mark.parametrize('name', SHIPPED)
def test_a_model_is_calibrated_as_its_card_says(name):
    decision, card = record_of(read_checkpoint(name, whole=False))['decision'], builtin.model_card(name)
    assert re.search(rf'threshold (is )?{decision["threshold"]}\b', card)
    assert f'--false-alarms {decision["calibration"]["aim"]} ' in card
    assert decision['second_look'] == (' --second-look' in card)


@pytest.mark.slow
@pytest.mark.parametrize(
    ('name', 'folder'),
    [
        ('camouflage', 'cod/TestDataset/CAMO'),
        ('camouflage-fast', 'cod/TestDataset/CAMO'),
        ('polyp-fast', 'polyp/TestDataset/Kvasir'),
        ('camouflage-degraded', 'cod/TestDataset/CAMO'),
        ('polyp', 'polyp/TestDataset/Kvasir'),
    ],
)
def test_a_built_in_model_segments_real_photos(name, folder, real_data):
    predictor, overlaps = mmcos.load(name), []
    for pair in all_pairs(DataFolder(real_data / folder).sets('test'))[:8]:
        mask, truth = predictor(pair.image).mask, read_truth(pair)
        overlaps.append((mask & truth).sum() / (mask | truth).sum())
    assert np.median(overlaps) > 0.7


@pytest.mark.slow
def test_the_degraded_model_restores_a_dark_photo_and_leaves_a_clean_one(real_data, tmp_path):
    photos = sorted((real_data / 'cod/TestDataset/CAMO/Imgs').iterdir())[:5]
    cleans = [cv2.resize(read_image(path), (384, 384), interpolation=cv2.INTER_AREA) for path in photos]
    for index, clean in enumerate(cleans):
        write_image(tmp_path / f'in/clean{index}.png', clean)
        write_image(
            tmp_path / f'in/dark{index}.png', degrade(clean, 'low-light', 'medium', rng_for('', index))
        )
    options = ['--out', str(tmp_path / 'out'), '--overlay', '--restored']
    assert main(['predict', 'camouflage-degraded', str(tmp_path / 'in'), *options]) == 0

    def decibels(pattern):
        images = (read_image(tmp_path / pattern.format(index)) for index in range(len(cleans)))
        return np.median(list(map(cv2.PSNR, images, cleans)))

    assert decibels('out/clean{}_restored.png') > 35
    assert decibels('out/dark{}_restored.png') > decibels('in/dark{}.png') + 5
