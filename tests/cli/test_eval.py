import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from mmcos.cli import main
from mmcos.scoring import write_map
from tests.scoring.samples import blobs, noisy, reference_scores, save

NAMES = ['=1+1', 'a b', 'deep/c', 'é.1']


@pytest.fixture
def pairs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    masks = [blobs(rng, (40, 50 + i)) for i in range(len(NAMES))]
    pairs = [(noisy(rng, mask), mask) for mask in masks]
    for name, (prediction, mask) in zip(NAMES, pairs):
        save(Path(f'maps/{name}.png'), prediction)
        save(Path(f'masks/{name}.png'), mask)
    return pairs


def evaluate(*options):
    assert main(['eval', 'maps', 'masks', '--json', 'out/scores.json', *options]) == 0
    return json.loads(Path('out/scores.json').read_text())


def test_scores_match_pysodmetrics(pairs, capsys):
    scores = evaluate('--csv', 'images.csv')
    expected, _ = reference_scores(pairs)
    assert 'stretched' in scores.pop('protocol')
    assert scores == pytest.approx({**expected, 'found_rate': 1, 'images': 4, 'empty_images': 0}, abs=1e-6)
    output = capsys.readouterr()
    assert output.out.split()[:2] == ['s_measure', f'{expected["s_measure"]:.4f}']
    assert not output.err

    rows = list(csv.DictReader(Path('images.csv').read_text().splitlines()))
    assert [row['name'] for row in rows] == ["'=1+1", *NAMES[1:]]
    for row, pair in zip(rows, pairs):
        expected, _ = reference_scores([pair])
        assert {name: float(row[name]) for name in expected} == pytest.approx(expected, abs=1e-6)


def test_the_number_of_workers_changes_nothing(pairs):
    assert evaluate('--workers', '1') == evaluate('--workers', '5')


def test_empty_scenes_are_counted_and_left_out(pairs, capsys):
    before = evaluate()
    for level in (100, 200):
        save(Path(f'maps/{level}.png'), np.eye(10, dtype=np.uint8) * level)
        save(Path(f'masks/{level}.png'), np.zeros((10, 10), bool))
    changes = {'images': 6, 'empty_images': 2, 'false_alarm_rate': 0.5, 'false_alarm_area': 0.05}
    after = evaluate()
    wins = [prediction.max() > level for prediction, _ in pairs for level in (100, 200)]
    assert (after.pop('auroc'), after.pop('objects_found')) == (np.mean(wins), 1)
    assert after == before | changes
    assert 'empty mask' in capsys.readouterr().out


def test_a_larger_rgb_map_scores_the_same(pairs):
    before = evaluate()
    doubled = pairs[1][0].repeat(2, axis=0).repeat(2, axis=1)
    save(Path('maps/a b.png'), cv2.cvtColor(doubled, cv2.COLOR_GRAY2BGR))
    assert evaluate() == before


@pytest.mark.parametrize(
    ('files', 'notice'),
    [
        ({'maps/extra.png': (9, 9)}, 'extra.png'),
        ({'masks/COD10K-NonCAM-1-Amphibian-1.png': (9, 9)}, 'NonCAM'),
    ],
)
def test_an_unpaired_file_gets_a_notice(pairs, capsys, files, notice):
    for name, shape in files.items():
        save(Path(name), np.eye(*shape, dtype=np.uint8))
    assert evaluate()['images'] == 4
    assert notice in capsys.readouterr().err


@pytest.mark.parametrize('ending', ['', '_mask', '_gt'])
def test_the_map_is_scored_and_not_what_predict_writes_beside_it(pairs, capsys, ending):
    before = evaluate()
    for name, (_, mask) in zip(NAMES, pairs):
        Path(f'masks/{name}.png').rename(f'masks/{name}{ending}.png')
        for extra in ('mask', 'overlay', 'cutout', 'restored'):
            save(Path(f'maps/{name}_{extra}.png'), mask)
    assert evaluate() == before
    assert not capsys.readouterr().err


@pytest.mark.parametrize(
    ('photo', 'mask', 'maps'),
    [
        ('data/{}.jpg', 'data/{}_mask.png', 'run/{}.png'),
        ('data/test/images/{}.jpg', 'data/test/masks/{}.png', 'run/maps/data/{}.png'),
        ('data/Images/Test/{}.jpg', 'data/GT/{}.png', 'run/{}.png'),
    ],
)
def test_a_datasets_folder_is_scored_as_compare_scores_it(pairs, photo, mask, maps):
    expected = evaluate()
    turned = Image.Exif()
    turned[274] = 6
    for number, (prediction, truth) in enumerate(pairs):
        save(Path(maps.format(number)), prediction)
        save(Path(mask.format(number)), np.rot90(truth))
        Path(photo).parent.mkdir(parents=True, exist_ok=True)
        Image.effect_noise(truth.shape, 60).save(photo.format(number), exif=turned)
    if 'GT' in mask:  # it serves both splits
        save(Path('data/GT/trained.png'), truth)
        save(Path('data/Images/Train/trained.jpg'), prediction)
    assert main(['eval', 'run', 'data', '--json', 'scores.json']) == 0
    assert json.loads(Path('scores.json').read_text()) == expected


def test_a_photo_may_be_named_like_a_picture_of_another_photos_map(pairs):
    for name, (prediction, mask) in zip(('vase', 'vase_restored'), pairs):
        save(Path(f'run/{name}.png'), prediction)
        save(Path(f'data/images/{name}.jpg'), prediction)
        save(Path(f'data/masks/{name}.png'), mask)
    assert main(['eval', 'run', 'data', '--json', 'scores.json']) == 0
    assert json.loads(Path('scores.json').read_text())['images'] == 2


def test_the_maps_of_a_test_run_are_found_in_its_folder(pairs):
    expected = evaluate()
    Path('maps').rename('set')
    Path('maps/maps').mkdir(parents=True)
    Path('set').rename('maps/maps/set')
    assert evaluate() == expected


def test_a_score_in_the_map_orders_what_8_bits_tie_until_the_map_is_edited(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    spot = np.eye(10, dtype=np.uint8) * 255
    for name, mask, score in (('sound', spot < 0, 0.9991), ('cracked', spot > 0, 0.9999)):
        write_map(Path(f'maps/{name}.png'), spot, score)
        save(Path(f'masks/{name}.png'), mask)
    assert evaluate()['auroc'] == 1
    edited, text = Image.fromarray(spot // 2), PngImagePlugin.PngInfo()
    with Image.open('maps/cracked.png') as image:
        text.add_text(*image.info.popitem())
    edited.save('maps/cracked.png', pnginfo=text)
    assert evaluate()['auroc'] == 0


def test_maps_may_be_named_like_their_masks(pairs):
    before = evaluate()
    for path in list(Path().glob('ma*/**/*.png')):
        path.rename(path.with_stem(f'{path.stem}_mask'))
    assert evaluate() == before


@pytest.mark.parametrize('label', [np.uint8(1), np.uint8(2), np.array([0, 0, 128], np.uint8)])
def test_label_maps_score_as_they_would_in_black_and_white(pairs, label):
    scores = []
    for value in (np.uint8(255), label):
        for index, (name, (prediction, _)) in enumerate(zip(NAMES, pairs)):
            save(Path(f'maps/{name}.png'), ((prediction[::2, ::2, None] > 127) & (index > 0)) * value)
        scores.append(evaluate())
    assert scores[0] == scores[1]
    assert scores[0]['dice'] > 0.3


@pytest.mark.parametrize('top', [1, 255, 4095, 65535])
def test_16_bit_maps_must_use_their_range(pairs, capsys, top):
    before = evaluate()
    for name, (prediction, _) in zip(NAMES, pairs):
        save(Path(f'maps/{name}.png'), (prediction / 255 * top).round().astype(np.uint16))
    if top == 65535:
        assert evaluate() == before
    else:
        assert main(['eval', 'maps', 'masks']) == 1
        assert 'Save the maps as 8-bit' in capsys.readouterr().err


def test_a_faint_probability_map_is_not_taken_for_labels(pairs):
    save(Path('maps/0.png'), np.eye(10, dtype=np.uint8))
    save(Path('masks/0.png'), np.zeros((10, 10), bool))
    assert evaluate()['false_alarm_rate'] == 0


def test_faint_maps_of_empty_scenes_alone_are_ambiguous(tmp_path, capsys):
    save(tmp_path / 'maps/0.png', np.eye(10, dtype=np.uint8))
    save(tmp_path / 'masks/0.png', np.zeros((10, 10), bool))
    assert main(['eval', str(tmp_path / 'maps'), str(tmp_path / 'masks')]) == 1
    assert 'labels or faint probabilities' in capsys.readouterr().err


@pytest.mark.parametrize(
    ('change', 'message'),
    [
        (np.rot90, 'rotated'),
        (lambda values: np.rot90(values)[::2, ::2], 'rotated'),
        (lambda values: cv2.applyColorMap(values, cv2.COLORMAP_JET), 'colour picture'),
    ],
)
def test_a_map_that_would_score_wrongly_is_refused(pairs, capsys, change, message):
    save(Path(f'maps/{NAMES[0]}.png'), change(pairs[0][0]))
    assert main(['eval', 'maps', 'masks']) == 1
    assert message in capsys.readouterr().err


def test_only_its_own_unchanged_output_is_replaced(pairs, capsys):
    evaluate('--csv', 'images.csv')
    evaluate('--csv', 'images.csv')
    Path('images.csv').write_text('my notes')
    assert main(['eval', 'maps', 'masks', '--csv', 'images.csv']) == 1
    assert 'would be overwritten' in capsys.readouterr().err
    assert Path('images.csv').read_text() == 'my notes'


@pytest.mark.parametrize('spoil', [Path.unlink, lambda path: path.write_bytes(path.read_bytes()[:200])])
def test_a_missing_or_damaged_map_is_named_and_nothing_is_written(pairs, capsys, spoil):
    spoil(Path('maps/a b.png'))
    assert main(['eval', 'maps', 'masks', '--json', 'scores.json', '--csv', 'images.csv']) == 1
    assert 'a b.png' in capsys.readouterr().err
    assert sorted(os.listdir()) == ['maps', 'masks']


@pytest.mark.parametrize(
    ('arguments', 'message'),
    [
        ('absent masks', 'absent is not a folder'),
        ('maps nothing', 'nothing holds no masks'),
        ('masks masks', 'both'),
        ('maps masks --json masks/é.1.png', 'an image'),
        ('maps masks --csv maps', 'a folder'),
        ('maps masks --csv x --json x', 'both'),
        ('maps masks --workers -1', 'workers'),
    ],
)
def test_mistakes_get_one_line(pairs, capsys, arguments, message):
    Path('nothing').mkdir()
    assert main(['eval', *arguments.split()]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_nothing_heavy_is_imported(pairs):
    code = "import sys; from mmcos.cli import main; main(['eval', 'maps', 'masks']); print(*sys.modules)"
    words = subprocess.check_output([sys.executable, '-c', code], text=True).split()
    assert 's_measure' in words
    assert not {'torch', 'mmengine', 'matplotlib', 'scipy'} & set(words)


def peak_megabytes(folder, images, prediction, mask):
    for name, values in (('maps', prediction), ('masks', mask)):
        first = folder / name / '0.png'
        save(first, values)
        for index in range(1, images):
            os.link(first, first.with_stem(str(index)))
    # Unlike getrusage, this peak does not start from the parent's.
    code = "from mmcos.cli import main; main(); print(open('/proc/self/status').read())"
    arguments = ['eval', 'maps', 'masks', '--csv', 'images.csv', '--workers', '1']
    words = subprocess.check_output([sys.executable, '-c', code, *arguments], cwd=folder, text=True).split()
    assert int(words[words.index('images') + 1]) == images
    return int(words[words.index('VmHWM:') + 1]) / 1024


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != 'linux', reason='reads /proc')
def test_memory_grows_only_by_the_list_of_files(tmp_path):
    mask = np.tri(16, dtype=bool)
    few, many = (peak_megabytes(tmp_path / str(count), count, mask, mask) for count in (100, 40_000))
    print(f'{few:.0f} MB for 100 images, {many:.0f} MB for 40,000')
    # Keeping each image's curves would take 320 MB.
    assert many - few < 80


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != 'linux', reason='reads /proc')
def test_36_megapixels_fit_in_a_gigabyte(tmp_path):
    rng = np.random.default_rng(0)
    mask = blobs(rng, (4912, 7360))
    peak = peak_megabytes(tmp_path, 1, noisy(rng, mask), mask)
    print(f'{peak:.0f} MB for 36 megapixels')
    assert peak < 1024
