"""Tuning a model, a budget of minutes, and a teacher."""

import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from mmseg.registry import DATASETS

import mmcos
from mmcos.apis import train as training
from mmcos.apis.calibrate import write_with_decision
from mmcos.apis.distilling import teach
from mmcos.apis.run_config import choose_recipe
from mmcos.apis.train import train
from mmcos.cli import main
from mmcos.datasets import LoadMask
from mmcos.engine import budget
from mmcos.engine.step import TrainingStep
from mmcos.errors import MmcosError
from mmcos.imaging.reading import read_map
from mmcos.imaging.synthetic import write_camouflage_set
from mmcos.imaging.writing import write_image
from mmcos.register import build_runner
from mmcos.runs import RunData, pairs_in
from tests import tiny


def meta_of(path):
    return torch.load(path)['meta']


@pytest.fixture(scope='module')
def start(trained, tmp_path_factory):
    path = tmp_path_factory.mktemp('start') / 'start.pth'
    write_with_decision(trained('plain')[1], path, dict(threshold=47.5, second_look=True))
    return path


@pytest.fixture(scope='module')
def others(tmp_path_factory):
    write_camouflage_set(root := tmp_path_factory.mktemp('others'), train=10, test=3, size=80, seed=7)
    return root


@pytest.mark.parametrize(('scores', 'step'), [([5, 4, 3], 0), ([5, 5, 5], 0), ([5, 6, 4], 3), ([5, 6, 6], 6)])
def test_the_start_is_kept_unless_it_is_beaten(scores, step, start, others, tmp_path, monkeypatch, caplog):
    given = iter(scores)
    monkeypatch.setattr(
        'mmcos.evaluation.CODMetric.summarise', lambda *_: dict(dice=next(given) / 10, images=2)
    )
    model = train(tiny.config(tmp_path, 'plain', others, dict(load_from=str(start))))
    assert meta_of(model)['iter'] == step and tiny.same_weights(model, start) == (step == 0)
    said = caplog.text
    assert f'Dice 0.500 to {max(scores[1:]) / 10:.3f}' in said and ('Nothing beat' in said) == (step == 0)
    assert 'false alarms were not measured' in said
    assert (mmcos.load(model).threshold, mmcos.load(model).second_look) == (47.5, True)


def test_a_threshold_that_the_run_asks_for_prevails_over_the_starts(start, others, tmp_path):
    options = {'load_from': str(start), 'model.decode_head.threshold': 0.9, 'train_cfg.max_iters': 1}
    assert mmcos.load(train(tiny.config(tmp_path, 'plain', others, options))).threshold == 65.3


def test_a_resumed_tuning_remembers_its_start(start, others, tmp_path, caplog):
    cfg = tiny.config(tmp_path, 'plain', others, dict(load_from=str(start)))
    whole = meta_of(train(cfg))
    (report,) = (line for line in caplog.messages if 'before tuning' in line)
    caplog.clear()
    for step in (4, 6):
        (tmp_path / f'run/iter_{step}.pth').unlink()
    assert meta_of(train(cfg, resume=True))['mmcos']['tuning'] == whole['mmcos']['tuning']
    assert report in caplog.text


def test_with_too_few_images_tuning_says_that_it_cannot_tell(start, others, tmp_path, caplog):
    options = {'load_from': str(start), 'train_dataloader.dataset.val_at_least': 30}
    assert meta_of(train(tiny.config(tmp_path, 'plain', others, options)))['iter'] == 6
    assert 'no telling whether tuning helped' in caplog.text


@pytest.mark.parametrize(('name', 'hours'), [('camouflage', True), ('camouflage-fast', False)])
def test_tuning_names_its_network_and_a_cpu_is_offered_the_small_one(name, hours, generated, caplog):
    choose_recipe(generated, dict(load_from=name), device='cpu')
    said = caplog.text
    assert ('vit_base' if hours else 'vit_small') in said and 'recipe' not in said
    assert ('camouflage-fast tunes' in said) == hours


@pytest.fixture
def clock(monkeypatch):
    """Each training step takes two seconds, and nothing else takes any."""
    now, step = SimpleNamespace(seconds=0), TrainingStep.__call__

    def ticking(*args, **kwargs):
        now.seconds += 2
        return step(*args, **kwargs)

    monkeypatch.setattr(TrainingStep, '__call__', ticking)
    for module in (budget, training):
        monkeypatch.setattr(module, 'time', SimpleNamespace(monotonic=lambda: now.seconds))
    return now


def test_a_run_fills_its_minutes_and_resumes_with_that_schedule(clock, generated, tmp_path):
    config = tiny.write_config(tmp_path, 'plain', generated)
    command = ['train', str(config), '--work-dir', str(run := tmp_path / 'run')]
    assert main([*command, '--minutes', '1']) == 0
    assert 50 <= clock.seconds <= 60
    steps = meta_of(run / 'model.pth')['mmcos']['config']['train_cfg']['max_iters']
    last = shutil.move(run / f'iter_{steps}.pth', tmp_path / 'last.pth')
    plain = ['--work-dir', str(tmp_path / 'plain'), '--cfg-options', f'train_cfg.max_iters={steps}']
    assert main(['train', str(config), *plain]) == 0
    assert tiny.same_weights(last, tmp_path / f'plain/iter_{steps}.pth')  # so the trial left no trace
    for flags in ([], ['--minutes', '9']):
        assert main([*command, '--resume', *flags]) == 0
        assert tiny.same_weights(last, run / f'iter_{steps}.pth')
        (run / f'iter_{steps}.pth').unlink()


@pytest.mark.parametrize(('minutes', 'why'), [(0.3, 'no time to train'), (0, 'above 0'), (np.nan, 'above 0')])
def test_a_budget_that_cannot_be_kept_is_refused(minutes, why, clock, generated, tmp_path):
    with pytest.raises(MmcosError, match=why):
        train(tiny.config(tmp_path, 'plain', generated, dict(minutes=minutes)))
    assert not list((tmp_path / 'run').glob('*.pth'))


def test_a_teacher_labels_new_photos_but_none_that_score_the_student(trained, generated, others, tmp_path):
    teacher = str(trained('plain')[1])
    folders = [str(others), str(generated)]  # they hold every split, with its masks
    cfg = tiny.config(tmp_path, 'plain', generated, dict(teacher=teacher, unlabelled=folders))
    loader, validation, _ = (data := RunData()).for_training(cfg.train_dataloader, cfg.val_dataloader)
    teach(cfg, loader, validation, data)
    dataset, own = DATASETS.build(loader.dataset), {str(pair.image) for pair in pairs_in(loader)}
    samples = [dataset.get_data_info(index) for index in range(len(dataset))]
    assert {one['img_path'] for one in samples} == own | set(map(str, (others / 'train/images').iterdir()))
    expected = mmcos.load(teacher, fast=False)(samples[-1]['img_path']).opacity
    assert np.abs(read_map(samples[-1]['teacher_map']) - expected.astype(int)).max() <= 1

    model = train(cfg)
    assert len(meta_of(model)['mmcos']['trained_on']) == len(own) + 10
    assert not tiny.same_weights(model, train(tiny.config(tmp_path, 'plain', generated, work_dir='alone')))
    cfg.teacher = str(trained('nun')[1])
    with pytest.raises(MmcosError, match='changed'):
        train(cfg, resume=True)


def test_a_teachers_map_is_drawn_in_proportion_and_shares_with_the_truth(tmp_path):
    write_image(photo := tmp_path / 'photo.png', np.zeros((2, 3, 3), np.uint8))
    write_image(soft := tmp_path / 'map.png', np.array([[5, 128, 250]] * 2, np.uint8))
    sample = dict(img_path=str(photo), seg_map_path=None, teacher_map=str(soft))
    np.random.seed(0)
    for truth, shares in (({}, [0, 0.5, 1]), (dict(mask_paths=[]), [0, 0.25, 0.5])):
        draws = [LoadMask()({**sample, **truth})['gt_seg_map'][0] for _ in range(400)]
        np.testing.assert_allclose(np.mean(draws, 0), shares, atol=0.07)


def test_unlabelled_photos_need_a_teacher(generated, tmp_path):
    with pytest.raises(MmcosError, match='--teacher'):
        train(tiny.config(tmp_path, 'plain', generated, dict(unlabelled=[str(generated)])))


def test_a_part_with_no_rate_takes_no_gradient(start, others, tmp_path):
    options = {'load_from': str(start), 'optim_wrapper.paramwise_cfg.custom_keys.backbone.lr_mult': 0}
    runner = build_runner(tiny.config(tmp_path, 'plain', others, options))
    runner.build_optim_wrapper(dict(runner.optim_wrapper, constructor='GroupedOptimWrapperConstructor'))
    learning = {name.partition('.')[0] for name, one in runner.model.named_parameters() if one.requires_grad}
    assert learning == {'decode_head'}
