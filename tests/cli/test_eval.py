import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

from mmcos.cli import main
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
    assert scores == pytest.approx({**expected, 'images': 4, 'empty_images': 0}, abs=1e-6)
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
        ({'maps/a b.png': (51, 40)}, 'rotated'),
        ({f'maps/{name}.png': (9, 9) for name in NAMES}, '0/1 labels'),
    ],
)
def test_doubtful_input_gets_a_notice(pairs, capsys, files, notice):
    for name, shape in files.items():
        save(Path(name), np.eye(*shape, dtype=np.uint8))
    assert evaluate()['images'] == 4
    assert notice in capsys.readouterr().err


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
