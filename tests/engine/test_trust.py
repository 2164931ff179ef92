"""Runs that would not be what their user thinks, and what they could lose or leak."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from mmcos.apis.train import train
from mmcos.checkpoints.format import write_checkpoint
from mmcos.checkpoints.record import shareable
from mmcos.cli import main
from mmcos.engine import starting
from mmcos.engine.checkpoint_hook import SafeCheckpointHook
from mmcos.errors import MmcosError
from mmcos.evaluation.metrics import CODMetric
from mmcos.folders import Division, all_pairs, hashes
from mmcos.folders.dividing import divide_by_position
from mmcos.imaging.writing import write_image
from mmcos.runs.run_folder import locked
from tests import tiny


@pytest.fixture
def stopped(trained, tmp_path):
    """The work folder `run`, after four of the plain model's six steps."""
    (tmp_path / 'run').mkdir()
    shutil.copy(trained('plain')[1].with_name('iter_4.pth'), tmp_path / 'run')
    return tmp_path / 'run'


@pytest.fixture
def run_test(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capsys.readouterr()
        return main(['test', *map(str, arguments), '--work-dir', 'scores']), capsys.readouterr().err

    return run


def resume(folder, data, options=None):
    return train(tiny.config(folder.parent, 'plain', data, {**tiny.TRAINED, **(options or {})}), resume=True)


@pytest.mark.parametrize(
    'change',
    [
        {'optim_wrapper.optimizer.lr': 0.5},
        {'train_dataloader.batch_size': 3},
        {'train_dataloader.dataset.pipeline.4.prob': 0.1},
        {'model.data_preprocessor.bgr_to_rgb': False},
        {'randomness.seed': 4},
    ],
    ids=lambda change: next(iter(change)),
)
def test_resume_refuses_a_change_by_name(change, stopped, generated):
    with pytest.raises(MmcosError, match=f'{next(iter(change))} .*load_from'):
        resume(stopped, generated, change)


def test_resume_takes_a_moved_folder_but_not_an_edited_mask(stopped, trained, generated, tmp_path):
    moved = shutil.copytree(generated, tmp_path / 'moved')
    resume(stopped, moved, {'train_dataloader.num_workers': 1, 'default_hooks.logger.interval': 1})
    assert tiny.same_weights(stopped / 'iter_6.pth', trained('plain')[1].with_name('iter_6.pth'))
    for mask in (moved / 'train/masks').iterdir():
        write_image(mask, np.pad(np.ones((20, 20), bool), 30))
    with pytest.raises(MmcosError, match='images or masks have changed'):
        resume(stopped, moved)


def test_a_longer_run_gets_the_schedule_of_its_length(stopped, generated):
    resume(stopped, generated, {'train_cfg.max_iters': 12})
    rates = [torch.load(stopped / f'iter_{n}.pth')['optimizer']['param_groups'][-1]['lr'] for n in (6, 8, 10)]
    assert rates == pytest.approx([0.005 * (1 + np.cos(np.pi * n / 12)) for n in (6, 8, 10)])


def by_position(data, val_fraction, **_):
    return divide_by_position(data, val_fraction, 0)


def last_three(data, **_):
    pairs = all_pairs(data.sets('train'))
    return Division({'set': pairs[:-3]}, {'set': pairs[-3:]})


@pytest.mark.parametrize(('version', 'divide'), [(1, by_position), (2, last_three)])
def test_an_old_run_resumes_with_its_pairs_its_optimiser_and_its_pipeline(
    version, divide, generated, tmp_path, monkeypatch
):
    options = {'optim_wrapper.constructor': 'DefaultOptimWrapperConstructor'} if version == 1 else {}
    as_then = tiny.config(tmp_path, 'plain', generated, {**tiny.TRAINED, **options}, work_dir='whole')
    as_then.train_dataloader.dataset.pipeline.insert(-2, dict(type='RandomEnhance'))
    with monkeypatch.context() as patch:
        patch.setattr(starting, 'divide', divide)
        whole = train(as_then).parent
    checkpoint = torch.load(whole / 'iter_2.pth')
    record = checkpoint['meta']['mmcos']
    old = dict(format=version, config=record['config'])
    if version == 1:
        del old['config']['optim_wrapper']['constructor']
        old['config']['model'].update(type='EncoderDecoder')
    else:
        images = hashes(sorted((generated / 'train/images').iterdir()))
        old.update(trained_on=images[:-3], validated_on=images[-3:], data=record['data'])
    checkpoint['meta']['mmcos'] = old
    write_checkpoint(checkpoint, tmp_path / 'run/iter_2.pth')
    today = dict(when_degraded=dict(model=dict(clean_teacher=True)))
    for steps in (4, 6):  # the second time, from a checkpoint of today's format
        train(
            tiny.config(tmp_path, 'plain', generated, {**tiny.TRAINED, 'model.clean_teacher': True}, **today),
            True,
        )
        assert tiny.same_weights(whole / f'iter_{steps}.pth', tmp_path / f'run/iter_{steps}.pth')
        (tmp_path / 'run/iter_6.pth').unlink()


def test_a_test_replaces_only_scores_that_a_test_wrote(trained, generated, run_test):
    arguments, scores = (trained('plain')[1], '--data-root', generated), Path('scores/metrics.json')
    Path('scores/earlier').mkdir(parents=True)
    scores.write_text('{"mine": 1}')
    assert run_test(*arguments)[0] == 1 and scores.read_text() == '{"mine": 1}'
    Path('scores/earlier/scores.json').write_text('{"scores": {"mine": 1}}')  # as 0.2.0 left them
    assert (
        run_test(*arguments)[0] == run_test(*arguments, '--size', 32)[0] == 0
        and 'mine' not in scores.read_text()
    )


def test_a_warm_start_remembers_what_its_start_saw(trained, generated, tmp_path, run_test):
    options = {'load_from': str(trained('plain')[1]), 'train_cfg.max_iters': 1}
    tuned = train(tiny.config(tmp_path, 'plain', shutil.copytree(generated / 'test', 'others'), options))
    shutil.copytree(generated / 'train', 'copies')
    assert 'trained on all 11' in run_test(tuned, '--data-root', 'copies')[1]


def test_a_second_run_cannot_enter_a_work_folder(generated, tmp_path):
    with locked(tmp_path / 'run'), pytest.raises(MmcosError, match='Another run is training'):
        train(tiny.config(tmp_path, 'plain', generated))
    assert train(tiny.config(tmp_path, 'plain', generated)).exists()


@pytest.mark.parametrize(
    ('edit', 'named'),
    [
        ('model.update(data_preprocessor=dict(bgr_to_rgb=False))', 'bgr_to_rgb'),
        ('model.update(encode_stages=(1,))', 'encode_stages'),
        ("model['decode_head'].update(threshold=0.3)", 'threshold'),
        ('set_data(_base_, size=96)', '96 x 96'),
        ('set_data(_base_, degradation=None)', 'clean'),
        ('model.update(loss_consistency=None, clean_teacher=True)', None),
    ],
)
def test_a_config_that_would_score_another_model_is_refused(edit, named, trained, run_test):
    config, checkpoint = trained('nun')
    Path('other.py').write_text(config.read_text() + edit + '\n')
    status, errors = run_test('other.py', checkpoint)
    assert status == bool(named) and (named or '') in errors


def test_a_checkpoint_is_tested_with_its_own_settings_unless_others_are_asked_for(
    trained, generated, run_test
):
    config, checkpoint = trained('nun')
    asked = ['--size', 96, '--degradation', 'none', '--cfg-options', 'model.encode_stages=[1]']
    for arguments in (
        [config, checkpoint],
        [checkpoint, '--data-root', generated, '--no-fast'],
        [config, checkpoint, *asked],
    ):
        assert run_test(*arguments)[0] == 0
    configured, own, other = (
        json.loads(path.read_text()) for path in sorted(Path('scores').glob('*/scores.json'))
    )
    assert own['scores'] == configured['scores'] != other['scores']
    assert (own['size'], own['data'][0]['degradation'], other['size']) == (
        [64, 64],
        'haze (medium)',
        [96, 96],
    )


@pytest.mark.parametrize(
    ('steps', 'named'),
    [
        ("dict(type='ResizeInput', size=(96, 96)), dict(type='Degrade', preset='haze')", '96 x 96'),
        ("dict(type='Resize', scale=(48, 48)), dict(type='Degrade', preset='haze')", '48 x 48'),
        ("dict(type='ResizeInput', size=(64, 64))", 'clean'),
    ],
)
def test_a_pipeline_that_set_data_missed_is_an_error(steps, named, generated, tmp_path):
    config = tiny.write_config(tmp_path, 'plain', generated)
    pipeline = f"[dict(type='LoadImage'), dict(type='LoadMask'), {steps}, dict(type='PackInputs')]"
    config.write_text(config.read_text() + f"train_dataloader['dataset']['pipeline'] = {pipeline}\n")
    with pytest.raises(MmcosError, match=f'train_dataloader uses {named}'):
        train(tiny.load_config(config, work_dir=tmp_path / 'run'))


def test_a_model_that_alarms_on_every_sound_image_is_not_the_best():
    def validation(on_object, on_sound):
        metric, truth = CODMetric(), torch.zeros(1, 8, 8, dtype=torch.long)
        truth[:, :4] = 1
        for guess, labels in ((truth * on_object, truth), (truth * on_sound, 0 * truth)):
            metric.process(
                None,
                [dict(seg_logits=dict(data=guess.float()), gt_sem_seg=dict(data=labels), dataset_name='val')],
            )
        return metric.evaluate(2)

    alarming, careful = validation(1, 1), validation(torch.tensor([1] * 7 + [0]), 0)
    hook = SafeCheckpointHook(save_best='val/dice')
    assert alarming['val/dice'] > careful['val/dice'] and hook.score(alarming) < hook.score(careful)


def test_a_backbone_trained_as_group_norm_starts_only_a_model_that_runs_it_so(trained, generated, tmp_path):
    options = {'load_from': str(trained('nun')[1]), 'train_cfg.max_iters': 1}
    with pytest.raises(MmcosError, match='GroupNorm'):
        train(tiny.config(tmp_path, 'plain', generated, options))
    assert train(tiny.config(tmp_path, 'plain', generated, {**options, 'model.shared_norms': True})).exists()


def test_images_that_were_trained_on_are_not_scored(trained, generated, run_test, tmp_path):
    checkpoint, root = (
        trained('plain')[1],
        shutil.copytree(generated / 'train', tmp_path / 'data/test').parent,
    )
    status, errors = run_test(checkpoint, '--data-root', root)
    assert status == 1 and 'trained on all 11' in errors
    shutil.copytree(generated / 'test', root / 'test', dirs_exist_ok=True)
    for flags, count in (([], 5), (['--keep-trained'], 16)):
        status, errors = run_test(checkpoint, '--data-root', root, *flags)
        assert json.loads(Path('scores/metrics.json').read_text())['data']['images'] == count
        assert ('11 of 16 images are left out' in errors) == (not flags)


def test_the_shared_model_holds_no_path_of_the_user(trained, generated):
    assert str(generated.parent).encode() not in trained('plain')[1].read_bytes()
    paths = ['/home/ann/a', 'C:\\Users\\ann\\b', '~/c', '../ann/d', 'val/dice']
    assert shareable(paths) == ['a', 'b', 'c', 'd', 'val/dice']


@pytest.mark.parametrize('flag', ['--out', '--show-dir'])
def test_a_test_never_writes_over_masks_or_hand_edits(flag, trained, generated, run_test):
    checkpoint = trained('plain')[1]
    shutil.copytree(generated / 'test/images', 'parts')
    for mask in (generated / 'test/masks').iterdir():
        shutil.copy(mask, f'parts/{mask.stem}_mask.png')
    assert run_test(checkpoint, '--data-root', 'parts', flag, '.')[0] == 1
    for edited in (False, False, True):
        if edited:
            write_image(next(Path('new/parts').iterdir()), np.eye(9, dtype=bool))
        assert run_test(checkpoint, '--data-root', 'parts', flag, 'new')[0] == edited


def test_a_bad_test_pair_stops_the_run_before_it_starts(trained, generated, run_test, tmp_path):
    root = shutil.copytree(generated, tmp_path / 'data')
    write_image(sorted((root / 'test/masks').iterdir())[-1], np.eye(9, dtype=bool))
    assert (
        run_test(trained('plain')[1], '--data-root', root, '--out', 'maps')[0] == 1
        and not Path('maps').exists()
    )


def test_a_softmax_loss_on_one_channel_gets_one_line(generated, tmp_path):
    head = dict(_delete_=True, type='FCNHead', channels=8, num_classes=2, out_channels=1, threshold=0.5)
    with pytest.raises(MmcosError, match='use_sigmoid'):
        train(tiny.config(tmp_path, 'plain', generated, {'model.decode_head': head}))


def test_an_interrupted_save_does_not_blame_the_disk(tmp_path, monkeypatch):
    class Interrupting:
        def __init__(self, file):
            self.file, self.flush, self.writes = file, file.flush, 0

        def write(self, data):
            self.writes += 1
            if self.writes == 3:
                raise KeyboardInterrupt
            return self.file.write(data)

    save = torch.save
    monkeypatch.setattr(torch, 'save', lambda content, file: save(content, Interrupting(file)))
    with pytest.raises(KeyboardInterrupt):
        write_checkpoint(dict(state_dict=dict(a=torch.ones(9))), tmp_path / 'model.pth')
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    'options',
    [
        {'model.data_preprocessor': dict(type='MultiScalePreProcessor', scales=(1, 1.5))},
        {
            'model.type': 'EncoderDecoder',
            'model.decode_head': dict(
                _delete_=True, type='FCNHead', in_channels=32, channels=8, num_classes=2
            ),
        },
    ],
    ids=['multi-scale', 'stock'],
)
def test_other_models_train_and_test_through_the_same_step(options, generated, tmp_path, run_test):
    model = train(tiny.config(tmp_path, 'plain', generated, options))
    assert not tiny.same_weights(model.with_name('iter_2.pth'), model.with_name('iter_6.pth'))
    assert run_test(model, '--data-root', generated)[0] == 0


def test_a_runs_saved_config_resumes_from_its_newest_checkpoint(stopped, generated, capsys):
    resume(stopped, generated)
    (stopped / 'iter_4.pth').unlink()
    assert main(['train', str(next(stopped.glob('*/config.py'))), '--resume']) == 0
    assert f'Resuming {stopped / "iter_6.pth"}' in capsys.readouterr().out


def test_a_warm_start_rebuilds_as_its_config_says(trained, generated, tmp_path):
    options = {'load_from': str(trained('nun')[1]), 'model.rebuild': True, 'train_cfg.max_iters': 1}
    assert tiny.weights(train(tiny.config(tmp_path, 'nun', generated, options)))['unfolding.rebuilds'] == 1


def test_format_1_leaves_its_training_images_out_while_their_folder_exists(trained, generated, run_test):
    checkpoint = torch.load(trained('plain')[1])
    config = checkpoint['meta']['mmcos']['config']
    config['train_dataloader']['dataset']['data_root'] = str(generated)
    checkpoint['meta']['mmcos'] = dict(format=1, config=config)
    write_checkpoint(checkpoint, Path('old.pth'))
    shutil.copytree(generated / 'train', 'copies')
    assert 'trained on all 11' in run_test('old.pth', '--data-root', 'copies')[1]
