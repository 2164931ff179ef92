import csv
import json
import shutil
from fractions import Fraction

import cv2
import numpy as np
import pytest

from mmcos.cli import main
from mmcos.imaging.reading import read_image, read_map
from mmcos.imaging.video import Frame, read_video, write_video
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


def rows(path):
    with open(path, encoding='utf-8') as table:
        return list(csv.DictReader(table))


def files(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob('[!.]*') if path.is_file())


def test_nested_folders_keep_their_structure_and_get_every_extra(predict, tmp_path):
    photos('in/螃蟹 [1].JPG', 'in/deep/v1.2.webp')
    assert (
        predict('in', '--out', 'out', '--mask', '--overlay', '--cutout', '--restored', '--min-area', '1') == 0
    )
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
    times = [Fraction(index * index + index, 50) for index in range(11)]
    write_video(
        tmp_path / 'clip.mov', (Frame(np.full((48, 64, 3), 20 * n, np.uint8), t) for n, t in enumerate(times))
    )
    (tmp_path / 'clip.mov').rename(tmp_path / 'clip.unlisted')
    assert predict('clip.unlisted', '--out', 'out', '--objects') == 0
    frames = list(read_video(tmp_path / 'out/clip.mp4'))
    brightness = [np.median(frame.pixels) for frame in frames]
    assert [frame.time for frame in frames] == times and brightness[-1] > brightness[5] > brightness[0]
    assert [row['frame'] for row in rows('out/images.csv')] == [str(n) for n in range(11)]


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
    with (tmp_path / 'robustness.csv').open(encoding='utf-8-sig') as table:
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
    by_image = csv.DictReader((tmp_path / 'robustness_images.csv').read_text().splitlines())
    scored = {(r['model'], r['degradation'], r['level'], r['name']): float(r['s_measure']) for r in by_image}
    tested = csv.DictReader((tmp_path / 'test_images.csv').read_text().splitlines())
    heavy = {row['name']: float(row['s_measure']) for row in tested}
    assert len(scored) == 2 * 7 * 5
    assert {name: scored['nun', 'snow', 'heavy', name] for name in heavy} == pytest.approx(heavy, abs=1e-4)
    most_hurt = min(heavy, key=lambda name: heavy[name] - scored['nun', 'clean', 'none', name])
    shown = (tmp_path / 'robustness.html').read_text().split('<summary>snow, heavy')[1]
    assert shown.split('<figcaption>')[1].startswith(most_hurt)


def test_only_an_unchanged_result_of_the_same_photo_is_replaced(predict, tmp_path, capsys):
    photos('day1/a.png', 'day2/a.png', 'day2/b.png')
    assert predict('day1', '--out', 'out', '--mask') == predict('day1', '--out', 'out', '--mask') == 0
    assert predict('day2', '--out', 'out') == 1 and files(tmp_path / 'out') == ['a.png', 'a_mask.png']
    write_image('out/a_mask.png', np.eye(9, dtype=bool))
    assert predict('day1', '--out', 'out', '--mask') == 0
    assert predict('day1', '--out', 'out', '--mask', '--threshold', '0.7') == 1
    assert 'a_mask.png would be' in capsys.readouterr().err and read_map('out/a_mask.png').shape == (9, 9)


def test_a_name_of_the_greatest_length_gets_its_results(predict, tmp_path):
    photos(f'in/{"é" * 125}a.jpg', f'in/{"é" * 125}b.jpg')
    assert predict('in', '--out', 'out', '--restored') == 0 and len(files(tmp_path / 'out')) == 4


def test_what_was_clear_stays_clear_in_a_cut_out(predict):
    alpha = np.tri(40, 50, dtype=np.uint8) * 255
    write_image('a.png', np.dstack([np.full((40, 50, 3), 99, np.uint8), alpha]))
    assert predict('a.png', '--out', 'out', '--cutout') == 0
    cut = cv2.imread('out/a_cutout.png', cv2.IMREAD_UNCHANGED)
    assert not cut[alpha == 0].any() and cut[alpha > 0, 3].any()


def test_masks_and_other_files_are_named_and_skipped(predict, generated, tmp_path, capsys):
    shutil.copytree(generated / 'test', 'in')
    (tmp_path / 'in/clip.xyz').touch()
    assert predict('in', '--out', 'out') == 0 and len(files(tmp_path / 'out')) == 5
    notices = capsys.readouterr().err
    assert 'clip.xyz' in notices and 'masks of other images' in notices
