import csv
import json

import cv2
import numpy as np
import pytest

from mmcos.cli import main
from mmcos.imaging.reading import read_image, read_map
from mmcos.imaging.video import Video, write_video
from mmcos.imaging.writing import write_image


@pytest.fixture
def predict(trained, tmp_path, monkeypatch):
    checkpoint = str(trained('nun')[1])
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: main(['predict', checkpoint, *arguments])


def photos(*names):
    for index, name in enumerate(names):
        write_image(
            name, np.random.default_rng(index).integers(256, size=(40 + index, 50, 3), dtype=np.uint8)
        )


def files(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob('[!.]*') if path.is_file())


def test_nested_folders_keep_their_structure_and_get_every_extra(predict, tmp_path):
    photos('in/螃蟹 [1].JPG', 'in/deep/v1.2.webp')
    assert predict('in', '--out', 'out', '--mask', '--overlay', '--cutout', '--restored') == 0
    endings = ('', '_cutout', '_mask', '_overlay', '_restored')
    assert files(tmp_path / 'out') == [
        f'{stem}{ending}.png' for stem in ('deep/v1.2', '螃蟹 [1]') for ending in endings
    ]
    levels, mask = read_map('out/deep/v1.2.png'), read_map('out/deep/v1.2_mask.png')
    assert levels.shape == (41, 50) and np.array_equal(mask > 0, levels >= 128)
    assert np.array_equal(cv2.imread('out/deep/v1.2_cutout.png', cv2.IMREAD_UNCHANGED)[..., 3], levels)


def test_two_inputs_never_share_an_output(predict, tmp_path):
    photos('one/a.jpg', 'one/A.png', 'two/a.jpg', 'one/b.jpg', 'one/b_mask.jpg')
    assert predict('one', 'two', 'one/a.jpg', '--out', 'out', '--mask') == 0
    heights = sorted(len(read_map(tmp_path / 'out' / name)) for name in files(tmp_path / 'out'))
    assert heights == sorted(2 * [40, 41, 42, 43, 44])


@pytest.mark.parametrize('inputs', [['in'], ['in/a.png'], ['in/a.jpg']])
def test_an_input_or_the_mask_beside_it_is_never_overwritten(inputs, predict, tmp_path, capsys):
    photos('in/a.png', *(['in/a.jpg'] if 'in/a.jpg' in inputs else []))
    before = read_image('in/a.png')
    assert predict(*inputs, '--out', 'in') == 1
    assert 'would be overwritten' in capsys.readouterr().err and np.array_equal(
        read_image('in/a.png'), before
    )


def test_masks_in_the_output_folder_are_not_taken_for_earlier_results(predict):
    photos('images/a.jpg', 'masks/a.png')
    before = read_image('masks/a.png')
    assert predict('images', '--out', 'masks') == 1 and np.array_equal(read_image('masks/a.png'), before)


def test_an_odd_size_and_rate_survive_in_a_video(tmp_path):
    write_video(tmp_path / 'a.mp4', [np.zeros((75, 101, 3), np.uint8)] * 3, 119.883)
    video = Video(tmp_path / 'a.mp4')
    assert video.rate == pytest.approx(119.883, abs=0.01) and next(iter(video)).shape == (76, 102, 3)


def test_results_inside_the_input_folder_are_not_inputs_next_time(predict, tmp_path):
    photos('in/a.jpg')
    assert predict('in', '--out', 'in/out') == predict('in', '--out', 'in/out') == 0
    assert files(tmp_path / 'in') == ['a.jpg', 'out/a.png']


def test_unreadable_files_are_reported_and_the_rest_finish(predict, tmp_path, capsys):
    photos('in/a.jpg', 'in/z.jpg')
    for name in ('broken.png', 'phone.HEIC', 'broken.mp4'):
        (tmp_path / 'in' / name).write_text('not a picture')
    assert predict('in', 'absent.jpg', '--out', 'out') == 1
    errors = capsys.readouterr().err
    assert all(name in errors for name in ('broken.png', 'phone.HEIC', 'broken.mp4', 'absent.jpg'))
    assert files(tmp_path / 'out') == ['a.png', 'z.png']


def test_a_video_keeps_its_frames_order_and_rate(predict, tmp_path):
    write_video(
        tmp_path / 'clip.avi', (np.full((48, 64, 3), 20 * index, np.uint8) for index in range(11)), 12.5
    )
    assert predict('clip.avi', '--out', 'out') == 0
    video = Video(tmp_path / 'out/clip.mp4')
    brightness = [np.median(frame) for frame in video]
    assert video.rate == 12.5 and len(brightness) == 11 and brightness[-1] > brightness[5] > brightness[0]


def test_robustness_scores_each_condition_as_a_test_run_does(trained, generated, tmp_path):
    config, nun = map(str, trained('nun'))
    models = [f'nun={nun}', f'drrnet={trained("drrnet")[1]}']
    options = [
        '--data-root',
        str(generated),
        '--out',
        str(tmp_path),
        '--degradations',
        'haze',
        'snow',
        '--no-fast',
    ]
    assert main(['robustness', *models, *options]) == 0
    with next(tmp_path.glob('*.csv')).open(encoding='utf-8-sig') as table:
        rows = {(row['model'], row['degradation'], row['level']): row for row in csv.DictReader(table)}
    assert len(rows) == 2 * 7 and list(tmp_path.glob('*.png'))
    assert (
        main(['test', config, nun, '--degradation', 'snow', '--level', 'heavy', '--work-dir', str(tmp_path)])
        == 0
    )
    (scores,) = json.loads((tmp_path / 'metrics.json').read_text()).values()
    assert all(
        float(rows['nun', 'snow', 'heavy'][key]) == pytest.approx(scores[key], abs=1e-4)
        for key in ('mae', 'psnr')
    )
