"""A run is decided once: from its flags, and from one look at its folder."""

import shutil

import cv2
import numpy as np
import pytest
import torch
from mmengine.config import Config
from mmseg.registry import DATASETS, TRANSFORMS

import mmcos
from mmcos.apis import run_config
from mmcos.apis.run_config import choose_recipe, load_config
from mmcos.apis.train import train
from mmcos.cli import main
from mmcos.datasets.concealed import ConcealedDataset
from mmcos.datasets.geometry import ResizeInput
from mmcos.errors import MmcosError
from mmcos.folders import DataFolder
from mmcos.imaging.reading import read_image
from mmcos.imaging.synthetic import write_camouflage_set
from mmcos.runs import RunData, RunSpec, pairs_in, parts_of
from mmcos.runs.recipes import RECIPES
from mmcos.settings import change_steps, set_data
from tests import tiny


@pytest.fixture
def subclasses():
    DATASETS.register_module('Mine', module=type('Mine', (ConcealedDataset,), {}))
    TRANSFORMS.register_module('MyResize', module=type('MyResize', (ResizeInput,), {}))
    yield
    del DATASETS.module_dict['Mine'], TRANSFORMS.module_dict['MyResize']


@pytest.mark.parametrize(
    ('clean', 'preset'),
    [
        ('nun_pvtv2_cod10k', 'haze'),
        ('nun_dinov2-s_cod', 'combined'),
        ('baseline_r18_polyp-quick', 'combined'),
    ],
)
def test_a_flag_builds_what_the_config_of_its_name_builds(clean, preset):
    by_flag, by_file = load_config(clean, degradation=preset), load_config(f'{clean}-{preset}')
    assert all(by_flag[key] == by_file[key] for key in ('model', 'train_dataloader', 'test_dataloader'))
    assert not by_flag.model.get('rebuild') and not parts_of(by_flag.train_dataloader, 'RandomEnhance')
    assert by_flag.model.get('clean_teacher', False) == ('pvtv2' not in clean)  # the paper has none


def test_a_recipe_trains_at_every_level_unless_one_is_asked_for():
    for asked, trained, tested in (
        ({}, ('light', 'medium', 'heavy'), 'medium'),
        (dict(level='heavy'), ('heavy',), 'heavy'),
    ):
        cfg = load_config('drrnet_dinov2-s_cod', degradation='haze', **asked)
        assert (RunSpec.of(cfg.train_dataloader).level, RunSpec.of(cfg.test_dataloader).level) == (
            trained,
            (tested,),
        )


@pytest.mark.parametrize('recipe', RECIPES, ids=lambda recipe: recipe.name)
def test_the_table_of_recipes_says_what_their_configs_do(recipe):
    cfg = load_config(recipe.name)
    spec = RunSpec.of(cfg.train_dataloader)
    assert (spec.size, spec.tile) == ((recipe.side,) * 2, 'tiles' in recipe.needs)
    assert (cfg.model.type == 'NUN') == ('clean images' in recipe.needs)
    assert not any(earlier.needs <= recipe.needs for earlier in RECIPES[: RECIPES.index(recipe)])


@pytest.mark.parametrize(('gib', 'side', 'steps'), [(0, 512, 700), (24, 512, 4000)])
def test_tuning_takes_the_models_network_at_a_lower_rate(gib, side, steps, generated, monkeypatch):
    monkeypatch.setattr(run_config, '_gpu_memory', lambda device: gib * 2**30)
    cfg = choose_recipe(generated, dict(load_from='camouflage'), tile=True)
    assert 'base' in cfg.model.backbone.model_name and cfg.optim_wrapper.optimizer.lr == 2.5e-4
    assert (RunSpec.of(cfg.train_dataloader).size[0], cfg.train_cfg.max_iters) == (side, steps)
    asked = choose_recipe(generated, dict(load_from='camouflage'), size=96)
    assert RunSpec.of(asked.test_dataloader).size == (96, 96)


def test_a_start_surveys_its_folder_once_and_reads_one_config(generated, tmp_path, monkeypatch):
    calls = []
    for owner, name, wrap in ((DataFolder, '__init__', lambda f: f), (Config, 'fromfile', staticmethod)):
        own = getattr(owner, name)
        counting = lambda *args, name=name, own=own, **kwargs: calls.append(name) or own(*args, **kwargs)  # noqa: E731
        monkeypatch.setattr(owner, name, wrap(counting))
    options = ['model.backbone.model_name=test_vit', 'model.backbone.weights=None', 'train_cfg.max_iters=1']
    options += ['model.decode_head.channels=8', 'train_dataloader.dataset.val_at_least=1']
    where = ['--data-root', str(generated), '--work-dir', str(tmp_path), '--size', '64']
    assert main(['train', *where, '--no-fast', '--cfg-options', *options]) == 0
    assert (
        sorted(calls) == ['__init__', 'fromfile'] and torch.load(tmp_path / 'model.pth')['meta']['validation']
    )


@pytest.mark.parametrize(
    ('at_least', 'validates', 'counts'), [(4, True, (6, 4)), (30, True, (10, 0)), (1, False, (10, 0))]
)
def test_every_pair_trains_or_validates(at_least, validates, counts, tmp_path):
    write_camouflage_set(tmp_path, train=10, test=2, size=48, seed=1)
    for kind in ('images', 'masks'):
        (tmp_path / 'val' / kind).mkdir(parents=True)
        for path in sorted((tmp_path / 'train' / kind).iterdir())[:4]:
            path.rename(tmp_path / 'val' / kind / path.name)
    cfg = load_config('nun_pvtv2_custom', data_root=tmp_path, val_at_least=at_least)
    training, validation, _ = RunData().for_training(
        cfg.train_dataloader, cfg.val_dataloader if validates else None
    )
    assert (len(pairs_in(training)), len(pairs_in(validation))) == counts and bool(validation) == bool(
        counts[1]
    )


def test_a_subclass_takes_the_settings_and_keeps_the_guard(subclasses, trained, generated, tmp_path, capsys):
    cfg = load_config('nun_pvtv2_custom', {'test_dataloader.dataset.type': 'Mine'})
    parts_of(cfg.test_dataloader, 'ResizeInput')[0].type = 'MyResize'
    set_data(cfg, size=32, data_root='elsewhere')
    assert (RunSpec.of(cfg.test_dataloader).size, cfg.test_dataloader.dataset.data_root) == (
        (32, 32),
        'elsewhere',
    )
    shutil.copytree(generated / 'train', tmp_path / 'again')
    where = ['--data-root', str(tmp_path / 'again'), '--work-dir', str(tmp_path / 'run')]
    assert (
        main(['test', str(trained('plain')[1]), *where, '--cfg-options', 'test_dataloader.dataset.type=Mine'])
        == 1
    )
    assert 'trained on all 11' in capsys.readouterr().err


def test_a_model_keeps_the_depth_of_its_photos(generated, tmp_path):
    root = shutil.copytree(generated, tmp_path / 'data')
    for path in root.glob('*/images/*'):
        deep = read_image(path)[..., 0].astype(np.uint16) * 16
        deep[:8, :8] = 4095
        cv2.imwrite(str(path), deep)
    cfg = tiny.config(tmp_path, 'plain', root, {'train_cfg.max_iters': 1})
    predictor = mmcos.load(train(cfg), fast=False)
    dark = str(tmp_path / 'dark.png')
    cv2.imwrite(dark, np.full((64, 64), 800, np.uint16))  # alone, it would count as 10 bits
    assert predictor.prepare(dark).pixels.mean() == pytest.approx(50, abs=1)
    set_data(cfg, bits=14, degradation=None)
    assert DATASETS.build(cfg.test_dataloader.dataset)[0]['inputs'].max() == 64


def test_a_step_that_is_not_there_cannot_be_changed():
    with pytest.raises(MmcosError, match='no step RandomWrap'):
        change_steps(load_config('drrnet_dinov2-s_cod'), 'RandomWrap', degrees=180)


@pytest.mark.parametrize('keeps_validation', [True, False])
def test_tuning_never_validates_on_what_its_start_learned(keeps_validation, trained, generated, tmp_path):
    start, root = torch.load(trained('plain')[1]), tmp_path / 'data'
    before = start['meta']['mmcos']
    before['validated_on'] *= keeps_validation
    torch.save(start, tmp_path / 'start.pth')
    write_camouflage_set(root, train=6, test=1, size=80, seed=7)
    for path in generated.glob('train/*/*'):
        shutil.copy(path, root / 'train' / path.parent.name / f'old-{path.name}')
    options = {'load_from': str(tmp_path / 'start.pth'), 'train_cfg.max_iters': 4}
    options['train_dataloader.dataset.val_fraction'] = 0.4
    tuned = train(tiny.config(tmp_path, 'plain', root, options))
    validated = set(torch.load(tuned)['meta']['mmcos']['validated_on'])
    assert validated and validated.isdisjoint(before['trained_on'])
    assert (validated == set(before['validated_on'])) == keeps_validation
    for path in (tmp_path / 'start.pth', last := tuned.with_name('iter_4.pth')):
        path.rename(path.with_suffix('.away'))
    train(tiny.config(tmp_path, 'plain', root, options), resume=True)
    assert tiny.same_weights(last, last.with_suffix('.away'))
