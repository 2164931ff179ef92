"""Real runners: training, resuming and what goes wrong."""

import json
import shutil

import numpy as np
import pytest
import torch

import mmcos
from mmcos.apis import test as testing
from mmcos.apis.train import train
from mmcos.cli import main
from mmcos.datasets import loading
from mmcos.errors import MmcosError
from mmcos.imaging.synthetic import write_camouflage_set
from mmcos.imaging.writing import write_image
from mmcos.models.losses import StructureLoss
from mmcos.settings import set_data
from tests import tiny

BY_EPOCH = dict(
    train_cfg=dict(_delete_=True, type='EpochBasedTrainLoop', max_epochs=3),
    default_hooks=dict(checkpoint=dict(interval=1, max_keep_ckpts=-1)),
    log_processor=dict(by_epoch=True),
)
RUNS = {
    'nun by steps': ('nun', 'iter_2', 'iter_6', {}),
    'drrnet with averaged weights': (
        'drrnet',
        'iter_4',
        'iter_6',
        dict(custom_hooks=[dict(type='EMAHook', momentum=0.3)]),
    ),
    'bf16 and a random seed': ('nun', 'iter_2', 'iter_6', dict(fast=True, randomness=dict(seed=None))),
    # Nine images make five batches, the last one short, so an epoch ends between two updates.
    'by epochs, accumulating': ('plain', 'epoch_1', 'epoch_3', dict(total_batch_size=4, **BY_EPOCH)),
    'with workers': ('plain', 'iter_2', 'iter_6', dict(train_dataloader=dict(batch_size=2, num_workers=2))),
}


@pytest.mark.parametrize('run', RUNS)
def test_a_resumed_run_ends_where_an_unbroken_one_does(run, generated, tmp_path):
    kind, middle, last, overrides = RUNS[run]
    whole = train(tiny.config(tmp_path, kind, generated, work_dir='whole', **overrides)).parent
    (tmp_path / 'resumed').mkdir()
    shutil.copy(whole / f'{middle}.pth', tmp_path / 'resumed')
    resumed = train(
        tiny.config(tmp_path, kind, generated, work_dir='resumed', **overrides), resume=True
    ).parent
    assert tiny.same_weights(whole / f'{last}.pth', resumed / f'{last}.pth')
    assert not tiny.same_weights(whole / f'{last}.pth', whole / f'{middle}.pth')


def test_resuming_decodes_only_what_it_trains_on(trained, generated, tmp_path, monkeypatch):
    (tmp_path / 'run').mkdir()
    shutil.copy(trained('plain')[1].with_name('iter_4.pth'), tmp_path / 'run')
    decoded, read = [], loading.read_image
    monkeypatch.setattr(
        loading, 'read_image', lambda path, at_least, bits: decoded.append(at_least) or read(path)
    )
    train(tiny.config(tmp_path, 'plain', generated, tiny.TRAINED), resume=True)
    assert len(list(filter(None, decoded))) == 2 * 2  # validation passes no `at_least`


@pytest.mark.parametrize('measure', ['s_measure', 'mae'])
def test_the_model_is_the_best_on_validation_and_holds_no_optimiser(measure, generated, tmp_path):
    options = {'train_cfg.val_interval': 2, 'default_hooks.checkpoint.save_best': f'val/{measure}'}
    model = train(tiny.config(tmp_path, 'plain', generated, options))
    logged = map(json.loads, next(model.parent.glob('*/vis_data/scalars.json')).read_text().splitlines())
    scores = {row['step']: row[f'val/{measure}'] for row in logged if f'val/{measure}' in row}
    best = (min if measure == 'mae' else max)(scores, key=scores.get)
    assert len(scores) == 3 and tiny.same_weights(model, model.with_name(f'iter_{best}.pth'))
    assert torch.load(model, weights_only=True).keys() == {'meta', 'state_dict'}
    assert list(model.parent.glob('*/vis_data/events.out.tfevents*'))


def test_without_validation_the_model_is_the_last(generated, tmp_path):
    options = {'train_dataloader.dataset.val_fraction': 0, 'default_hooks.checkpoint.max_keep_ckpts': 1}
    model = train(tiny.config(tmp_path, 'plain', generated, options))
    assert sorted(path.name for path in model.parent.glob('*.pth')) == ['iter_6.pth', 'model.pth']
    assert tiny.same_weights(model, model.with_name('iter_6.pth'))


def test_a_new_run_keeps_the_earlier_runs_checkpoints(trained, generated, tmp_path):
    old = trained('plain')[1].parent
    shutil.copytree(old, tmp_path / 'run')
    train(tiny.config(tmp_path, 'plain', generated, {'default_hooks.checkpoint.max_keep_ckpts': 1}))
    (earlier,) = (tmp_path / 'run').glob('earlier_*')
    kept = [(earlier / path.name).read_bytes() == path.read_bytes() for path in old.glob('*.pth')]
    assert kept == [True] * 4


def test_a_non_finite_loss_stops_the_run_and_is_not_saved(generated, tmp_path, monkeypatch):
    factors, forward = iter([1, 1, 1, np.nan]), StructureLoss.forward
    monkeypatch.setattr(
        StructureLoss, 'forward', lambda *args, **kwargs: forward(*args, **kwargs) * next(factors)
    )
    with pytest.raises(MmcosError, match=r'nan at step 4.*train/images'):
        train(tiny.config(tmp_path, 'plain', generated))
    assert sorted(path.name for path in (tmp_path / 'run').glob('*.pth')) == ['iter_2.pth', 'model.pth']
    assert all(w.isfinite().all() for w in tiny.weights(tmp_path / 'run/model.pth').values())


def test_a_full_disk_leaves_the_last_good_checkpoint(trained, generated, tmp_path, monkeypatch):
    (tmp_path / 'run').mkdir()
    good = trained('plain')[1].with_name('iter_2.pth')
    shutil.copy(good, tmp_path / 'run')
    # Every write to this device fails as on a full disk.
    (tmp_path / 'run/.iter_4.partial.pth').symlink_to('/dev/full')
    options = {**tiny.TRAINED, 'default_hooks.checkpoint.max_keep_ckpts': 1, 'train_cfg.val_interval': 6}
    with pytest.raises(MmcosError, match='Could not write .*iter_4.pth'):
        train(tiny.config(tmp_path, 'plain', generated, options), resume=True)
    assert [path.read_bytes() for path in (tmp_path / 'run').glob('*.pth')] == [good.read_bytes()]


def test_a_bad_pair_stops_training_before_it_starts(generated, tmp_path, capsys):
    root = shutil.copytree(generated, tmp_path / 'data')
    mask = sorted((root / 'train/masks').iterdir())[3]
    write_image(mask, np.eye(9, dtype=bool))
    assert (
        main(['train', str(tiny.write_config(tmp_path, 'nun', root)), '--work-dir', str(tmp_path / 'run')])
        == 1
    )
    assert mask.name in capsys.readouterr().err and not (tmp_path / 'run').exists()


def test_without_data_a_config_stops_at_once(tmp_path):
    result = tiny.run_python(
        '-X', 'importtime', tiny.REPO / 'tools/train.py', 'nun_pvtv2_cod10k', cwd=tmp_path
    )
    assert result.returncode == 1 and 'timm' not in result.stderr and 'Traceback' not in result.stderr
    assert all(hint in result.stderr for hint in ('TrainDataset', 'Download', 'make demo'))


@pytest.mark.parametrize('content', [None, {'other.weight': torch.ones(1)}])
def test_pretrained_weights_that_do_not_load_are_an_error(content, generated, tmp_path):
    if content:
        torch.save(content, tmp_path / 'resnet.pth')
    options = {'model.backbone.init_cfg': dict(type='Pretrained', checkpoint=str(tmp_path / 'resnet.pth'))}
    with pytest.raises(MmcosError, match='init_cfg.checkpoint=FILE'):
        train(tiny.config(tmp_path, 'nun', generated, options))


def test_images_with_no_object_train_and_are_scored_apart(real_data, tmp_path):
    cfg = tiny.config(tmp_path, 'plain', real_data / 'magnetic-tile')
    scores = testing.test(cfg, train(cfg), keep_trained=True)['magnetic-tile']
    assert (scores['images'], scores['empty_images']) == (45, 15) and 'false_alarm_rate' in scores


def test_the_fast_path_follows_the_plain_loss_curve(generated, tmp_path):
    curves = []
    for fast in (False, True):
        options = {'fast': fast, 'default_hooks.logger.interval': 5, 'train_cfg.max_iters': 20}
        options['optim_wrapper.optimizer.lr'] = (
            2e-4  # at more, so small a model soon takes a course of its own
        )
        folder = train(tiny.config(tmp_path, 'nun', generated, options, work_dir=str(fast))).parent
        logged = map(json.loads, next(folder.glob('*/vis_data/scalars.json')).read_text().splitlines())
        curves.append([row['loss'] for row in logged if 'loss' in row])
    assert len(curves[0]) >= 4 and curves[1] == pytest.approx(curves[0], rel=0.03)


def test_resuming_with_another_layout_keeps_the_optimisers_state(generated, tmp_path, monkeypatch):
    monkeypatch.setattr('mmcos.nn.fast.cpu_has_bf16', lambda: False)
    options = {'fast': True, 'default_hooks.checkpoint.interval': 1, 'train_cfg.max_iters': 3}
    whole = train(tiny.config(tmp_path, 'plain', generated, options, work_dir='whole')).parent
    (tmp_path / 'run').mkdir()
    shutil.copy(whole / 'iter_2.pth', tmp_path / 'run')
    train(tiny.config(tmp_path, 'plain', generated, {**options, 'fast': False}), resume=True)
    torch.testing.assert_close(
        tiny.weights(tmp_path / 'run/iter_3.pth'), tiny.weights(whole / 'iter_3.pth'), atol=1e-5, rtol=0
    )


@pytest.mark.slow
def test_a_compiled_run_follows_the_plain_one(generated, tmp_path, monkeypatch):
    monkeypatch.setattr('mmcos.nn.fast.cpu_has_bf16', lambda: False)
    # Plain SGD, because Adam magnifies rounding in gradients that are nearly zero.
    options = {
        'optim_wrapper.optimizer': dict(_delete_=True, type='SGD', lr=0.01),
        'total_batch_size': 4,
        'train_dataloader.dataset.val_fraction': 0,
    }
    plain, compiled = (
        train(tiny.config(tmp_path, 'plain', generated, {**options, 'fast': fast}, work_dir=str(fast)))
        for fast in (False, 'compile')
    )
    torch.testing.assert_close(tiny.weights(compiled), tiny.weights(plain), atol=2e-4, rtol=0)


def test_a_run_never_replaces_a_config_in_its_work_folder(trained, generated, tmp_path):
    config = tiny.write_config(tmp_path, 'plain', generated)
    before = config.read_text()
    assert main(['test', str(config), str(trained('plain')[1]), '--work-dir', str(tmp_path)]) == 0
    assert config.read_text() == before


@pytest.mark.parametrize(
    'typo',
    [
        'lr=0.5',
        'model.stagse=3',
        'train_cfg.max_epochs=2',
        'model.iterations=[2,2',
        'model.encode_stages=1',
        'optim_wrapper.optimizer.lr=1e-3x',
        'default_hooks.checkpoint.out_dir=elsewhere',
        'test_pipeline.9.size=3',
    ],
)
def test_a_wrong_option_gets_one_line(typo, trained, tmp_path, capsys):
    config = str(trained('nun')[0])
    capsys.readouterr()
    assert main(['train', config, '--work-dir', str(tmp_path), '--cfg-options', typo]) == 1
    assert len(capsys.readouterr().err.splitlines()) == 1


def test_training_calibrates_on_validation_or_says_that_it_did_not(generated, tmp_path, capsys):
    options = {'train_cfg.max_iters': 1}
    plain = train(tiny.config(tmp_path, 'plain', generated, options, work_dir='plain'))
    assert 'not calibrated' in capsys.readouterr().out and mmcos.load(plain).threshold == 50
    root = shutil.copytree(generated, tmp_path / 'data')
    write_camouflage_set(tmp_path / 'more', train=24, test=1, size=48, seed=5)
    masks = sorted(((tmp_path / 'more/train').rename(root / 'val') / 'masks').iterdir())
    for mask in masks[4:]:
        write_image(mask, np.zeros((48, 48), bool))
    cfg = tiny.config(tmp_path, 'plain', root, options)
    set_data(cfg, degradation=None)
    predictor = mmcos.load(train(cfg), fast=False)
    scores = [predictor(root / 'val/images' / mask.name).score for mask in masks[4:]]
    assert 'not calibrated' not in capsys.readouterr().out
    assert predictor.threshold == pytest.approx(max(scores), abs=0.11)
