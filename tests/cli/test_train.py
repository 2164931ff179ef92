"""Training with no config, in tiles, and over several seeds."""

import csv
import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest

import mmcos
from mmcos.apis import run_config
from mmcos.cli import main
from mmcos.imaging.reading import read_map
from mmcos.imaging.writing import write_image
from mmcos.runs import RunSpec
from tests import tiny

TINY_VIT = ['--cfg-options', 'model.backbone.model_name=test_vit', 'model.backbone.weights=None']


def write_parts(root, count, radius, size=(150, 260), seed=0):
    """Grey parts, of which every second one has a bright spot."""
    rng = np.random.default_rng(seed)
    for index in range(count):
        mask = np.zeros(size, np.uint8)
        if index % 2:
            cv2.circle(mask, rng.integers(30, 120, 2).tolist(), radius, 255, -1)
        photo = cv2.resize(rng.integers(30, 120, (20, 20), dtype=np.uint8), size[::-1])
        write_image(root / f'images/{index}.png', np.maximum(photo, mask))
        write_image(root / f'masks/{index}.png', mask)


@pytest.mark.parametrize(
    ('gib', 'count', 'radius', 'data', 'expected'),
    [
        (0, 6, 25, {}, ('base', 224, False, 180)),
        (0, 101, 25, {}, ('small', 256, False, 700)),
        (8, 101, 25, {}, ('small', 352, False, 1500)),
        (24, 101, 25, {}, ('base', 512, False, 1500)),
        (0, 6, 2, {}, ('small', 224, True, None)),
        (0, 6, 2, dict(tile=False), ('base', 224, False, 180)),
        (0, 6, 25, dict(tile=True), ('small', 224, True, None)),
    ],
)
def test_the_recipe_suits_the_machine_and_the_data(
    gib, count, radius, data, expected, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(run_config, '_gpu_memory', lambda device: gib * 2**30)
    write_parts(tmp_path, count, radius)
    cfg = run_config.choose_recipe(tmp_path, data_root=str(tmp_path), **data)
    inputs, tested = RunSpec.of(cfg.train_dataloader), RunSpec.of(cfg.test_dataloader)
    named = 'drrnet' if cfg.model.type == 'DRRNet' else 'baseline'
    assert (
        inputs.name_size() == tested.name_size()
        and f'the recipe is {named}_dinov2' in capsys.readouterr().out
    )
    steps = None if inputs.tile else cfg.train_cfg.max_iters
    assert (cfg.model.backbone.model_name.split('_')[1], inputs.size[0], inputs.tile, steps) == expected


def test_tiles_are_drawn_on_objects_more_often_than_their_area_would(tmp_path):
    from mmseg.registry import DATASETS

    write_parts(tmp_path, 8, 3, size=(500, 600))
    tiny.init_default_scope('mmseg')
    dataset = DATASETS.build(run_config.choose_recipe(tmp_path, size=64).train_dataloader.dataset)
    samples = [dataset[seed % 8, seed] for seed in range(100)]
    marked = [(s['inputs'][0].float(), s['data_samples'].gt_sem_seg.data[0] == 1) for s in samples]
    marked = [(image, mask) for image, mask in marked if mask.any()]
    assert 55 < len(marked) < 80 and 20 < np.median([mask.sum() for _, mask in marked]) < 40
    assert all(image[mask].mean() > 1.3 * image[~mask].mean() for image, mask in marked)


def test_an_empty_crop_holds_no_object_and_a_warp_keeps_the_mask_in_place():
    from mmcos.datasets.geometry import RandomEmptyCrop, RandomWarp

    mask = cv2.circle(np.zeros((120, 160), np.uint8), (50, 40), 25, 1, -1)
    np.random.seed(0)
    crops = 0
    for _ in range(20):
        sample = dict(img=np.dstack([255 * mask] * 3), gt_seg_map=mask, seg_fields=['gt_seg_map'])
        cropped = RandomEmptyCrop(prob=1)({**sample, 'img': sample['img'][::2, ::2]})
        if cropped['gt_seg_map'].shape != mask.shape:
            crops += 1
            assert cropped['img'].mean() < 0.5 > cropped['gt_seg_map'].max()
        warped = RandomWarp(degrees=180)(sample)
        assert (
            ((warped['img'][..., 0] > 127) != warped['gt_seg_map']).sum()
            < 30
            < (warped['gt_seg_map'] != mask).sum()
        )
    assert crops >= 12


def test_from_a_folder_of_parts_to_a_calibrated_verdict(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_parts(Path('parts/train'), 12, 4, size=(130, 140))
    write_parts(Path('parts/test'), 10, 4, size=(130, 140), seed=1)
    options = [
        *TINY_VIT,
        'train_cfg.max_iters=40',
        'train_dataloader.batch_size=4',
        'optim_wrapper.optimizer.lr=0.01',
    ]
    assert (
        main(['train', '--data-root', 'parts', '--size', '64', *options, 'model.decode_head.channels=8']) == 0
    )
    assert 'tiles of 64 x 64' in capsys.readouterr().out
    model = 'work_dirs/parts/model.pth'
    assert main(['test', model, '--data-root', 'parts', '--out', 'scored', '--no-fast']) == 0
    scores = json.loads(Path('work_dirs/parts/metrics.json').read_text())['parts']
    assert scores['auroc'] == scores['objects_found'] == 1
    tiled, resized = (
        mmcos.load(model, fast=False, tile=tile)('parts/test/images/1.png') for tile in (None, False)
    )
    assert np.abs(tiled.probability - read_map('scored/parts/1.png') / 255).max() <= 1 / 255
    assert np.abs(tiled.probability - resized.probability).max() > 0.1
    capsys.readouterr()
    assert main(['calibrate', model, 'parts', '--false-alarms', '0.2']) == 0
    command = capsys.readouterr().out.splitlines()[-1].replace('PHOTOS', 'parts/test').split()
    assert main(command[1:]) == 0 and Path('work_dirs/parts/calibration.png').exists()
    with open('results/images.csv') as table:
        verdicts = {
            int(Path(row['file']).stem): row['verdict']
            for row in csv.DictReader(table)
            if 'masks' not in row['file']
        }
    assert verdicts == {index: 'object' if index % 2 else 'none' for index in range(10)}


def test_seeds_are_trained_and_tested_and_go_on_where_they_stopped(generated, tmp_path, capsys):
    folder = tmp_path / 'runs'
    command = [
        'train',
        str(tiny.write_config(tmp_path, 'plain', generated)),
        '--work-dir',
        str(folder),
        '--seeds',
    ]
    assert main([*command, '0', '1']) == 0
    before = (folder / 'seed_1/metrics.json').read_text()
    shutil.rmtree(folder / 'seed_1/maps')
    for name in ('iter_6.pth', 'metrics.json'):
        (folder / 'seed_1' / name).unlink()
    finished = (folder / 'seed_0/model.pth').read_bytes()
    capsys.readouterr()
    assert main([*command, '0', '1', '2']) == 0
    output = capsys.readouterr().out
    assert finished == (folder / 'seed_0/model.pth').read_bytes() and 'deviation' in output
    assert (
        before == (folder / 'seed_1/metrics.json').read_text() != (folder / 'seed_0/metrics.json').read_text()
    )
    assert (
        main(['compare', str(folder), '--data-root', str(generated), '--out', str(tmp_path / 'table')]) == 0
    )
    assert '±' in capsys.readouterr().out
    for start in (folder / 'seed_0/model.pth', folder / 'seed_1/model.pth', None):
        other = [*command[:3], str(tmp_path / 'tuned'), '--cfg-options', 'train_cfg.max_iters=1']
        status = main([*other, *['--load-from', str(start)] * bool(start), '--seeds', '0'])
        assert (
            status == ('did not start' in capsys.readouterr().err) == (start != folder / 'seed_0/model.pth')
        )
