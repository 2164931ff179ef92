import csv
import json
import shlex
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest

import mmcos
from mmcos.apis.calibrate import without_own_alarms, write_with_decision
from mmcos.cli import main
from mmcos.folders import DataFolder, fingerprints
from mmcos.imaging.reading import read_map
from mmcos.imaging.synthetic import camouflage_pair
from mmcos.imaging.writing import write_image
from mmcos.inference import predictor


@pytest.fixture(autouse=True)
def old_onnx(tmp_path, monkeypatch):
    """A file with the metadata of 0.2.0, whose logit is a pixel's level. So 5 scores 75, and 20 scores 90."""
    monkeypatch.chdir(tmp_path)
    graph = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["" : 18]>
        level (uint8[n, 8, 8, 3] image) => (float[n, 8, 8] logits) <int64[1] axis = {3}> {
            levels = Cast <to = 1> (image)
            logits = ReduceMin <keepdims = 0> (levels, axis)
        }""")
    stored = dict(size=[8, 8], tiled=False, threshold=0.9, restores=False, align_corners=False, trained_on=[])
    onnx.helper.set_model_props(graph, dict(mmcos=json.dumps(stored)))
    onnx.save(graph, 'old.onnx')


def photos(folder, *levels, with_object=None):
    """With masks beside them if `with_object` lists the levels of those that have one."""
    for level in levels:
        path = Path(folder, '' if with_object is None else 'images', f'{level}.png')
        write_image(path, np.full((32, 32, 3), level, np.uint8))
        if with_object is not None:
            write_image(Path(folder, 'masks', path.name), np.pad(np.full((8, 8), level in with_object), 12))


def scenes(count):
    """Pairs for a real network, of which two have an object."""
    rng = np.random.default_rng(0)
    for index in range(count):
        photo, mask = camouflage_pair(96, rng)
        write_image(f'data/test/images/{index}.png', photo)
        write_image(f'data/test/masks/{index}.png', (mask > 0) & (index < 2))
    return sorted(Path('data/test/images').iterdir())


def calibrate(*arguments, model='old.onnx'):
    """Of three empty photos, the highest score is the threshold."""
    return main(['calibrate', str(model), *arguments, '--false-alarms', '0.25'])


@pytest.mark.parametrize('save', [[], ['--save', 'my model.onnx']])
def test_the_printed_command_decides_with_the_threshold_of_the_empty_folder(save, capsys):
    photos('trap/Nothing/night', 3, 5, 20), photos('trap/deer', 15, 45)
    before = Path('old.onnx').read_bytes()
    assert calibrate('trap', '--empty', 'nothing', *save) == 0
    lines = capsys.readouterr().out.splitlines()
    assert 'Threshold: 90 out of 100' in lines and any(line.startswith('Found: 50.0% of 2') for line in lines)
    assert main(shlex.split(lines[-1].replace('PHOTOS', 'trap'))[1:]) == 0
    with open('results/images.csv', encoding='utf-8-sig') as table:
        verdicts = {float(row['score']): row['verdict'] for row in csv.DictReader(table)}
    assert verdicts == {**dict.fromkeys((68.8, 75, 87.5, 90), 'none'), 95: 'object'}
    old = mmcos.load('old.onnx')('trap/deer/15.png')
    assert (old.threshold, old.score) == (0.9, pytest.approx(1 / (1 + np.exp(-15)), abs=1e-12))
    assert Path('old.onnx').read_bytes() == before


@pytest.mark.parametrize('masks', [True, False])
def test_val_chooses_the_threshold_and_test_stays_untouched(masks, capsys):
    for split, top in (('train', 15), ('val', 5), ('test', 20)):
        if masks:
            photos(f'data/{split}', 1, 2, top, 99, with_object=[99])
        else:
            photos(f'data/{split}/empty', 1, 2, top)
    assert calibrate('data', '--save', 'new.onnx') == 0 and mmcos.load('new.onnx').threshold == 75
    assert 'test folder' not in capsys.readouterr().err


@pytest.mark.parametrize('stray', ['test', 'val'])
def test_one_folder_with_the_name_of_a_split_divides_nothing(stray):
    photos('trap/cam/Empty', 1, 2, 5), photos(f'trap/cam/{stray}', 99)
    assert calibrate('trap', '--save', 'new.onnx') == 0 and mmcos.load('new.onnx').threshold == 75


def test_an_unfinished_review_is_named(capsys):
    photos('scenes', 1, 2, 5)
    assert calibrate('scenes') == 0 and 'unfinished' not in capsys.readouterr().err
    Path('scenes/.mmcos-unfinished-1').touch()
    assert calibrate('scenes') == 0 and 'review of scenes is unfinished' in capsys.readouterr().err


def test_photos_that_chose_the_threshold_do_not_test_it(capsys):
    photos('data/test', 1, 2, 5, 99, with_object=[99])
    assert calibrate('data', '--save', 'new.onnx') == 0
    assert '4 of these photos lie in a test folder' in capsys.readouterr().err
    photos('mixed', 5, 7, 98, with_object=[98]), photos('fresh', 7, 98, with_object=[98])
    sets = DataFolder('mixed').sets('test') | DataFolder('fresh').sets('test')
    scores = dict.fromkeys(sets, dict(dice=0.5, auroc=1, false_alarm_rate=0, found_rate=1))
    new, old = (mmcos.load(name).backend.info.decision for name in ('new.onnx', 'old.onnx'))
    assert without_own_alarms(scores, sets, new) == scores | dict(mixed=dict(dice=0.5, auroc=1))
    assert without_own_alarms(scores, sets, old) == scores


def test_photos_are_read_at_the_models_depth_or_else_at_their_sets():
    paths = [Path('dim.png'), Path('marked.png')]
    deep = np.full((32, 32), 80, np.uint16)
    cv2.imwrite('dim.png', deep)
    deep[:2, :2] = 4095
    cv2.imwrite('marked.png', deep)
    model = mmcos.load('old.onnx')
    for bits, level in ((None, 5), (10, 20)):  # 80 of 4,095, and of 1,023
        model.backend.info = model.backend.info._replace(bits=bits)
        for found in (model(paths), model(iter(paths)), model.each(paths)):
            assert [one.logits[-1, -1] for one in found] == [level, level]


@pytest.mark.parametrize('with_object', [None, []])
def test_empty_photos_are_enough(with_object, capsys):
    photos('scenes', 1, 2, 5, with_object=with_object)
    assert calibrate('scenes', '--save', 'new.onnx') == 0 and mmcos.load('new.onnx').threshold == 75
    assert 'how many the threshold would miss' in capsys.readouterr().out


@pytest.mark.parametrize(
    ('arguments', 'message'),
    [
        (['trap'], '--empty NAME; it has blank, deer'),
        (['trap', '--empty', 'blank', '--empty', 'nothing'], "named 'nothing'"),
        (['trap', '--empty', 'deer'], 'at least 3 empty photos'),
        (['pairs', '--empty', 'images'], 'has masks'),
        (['trap/blank', '--save', 'old.onnx'], 'is an input'),
        (['trap/blank', '--save', 'other.onnx'], 'would be overwritten'),
        (['trap/blank', '--save', 'new.pth'], 'must end in .onnx'),
    ],
)
def test_calibrate_refuses(arguments, message, capsys):
    photos('trap/blank', 1, 2, 3), photos('trap/deer', 8, 9)
    photos('pairs', 1, 2, 3, with_object=[3])
    Path('other.onnx').write_text('mine')
    assert calibrate(*arguments) == 1 and message in capsys.readouterr().err


@pytest.mark.parametrize('name', ['new.pth', 'new.safetensors'])
def test_a_saved_checkpoint_has_the_weights_and_the_settings_that_its_threshold_is_for(name, trained):
    paths, model = scenes(5), trained('plain')[1]
    assert calibrate('data', '--save', name, '--second-look', '--min-area', '9', model=model) == 0
    saved, old = mmcos.load(name), mmcos.load(model, threshold=50, min_area=9, second_look=True)
    assert (saved.second_look, saved.min_area) == (True, 9)
    highest = max(one.score for one in old(paths[2:]))
    assert saved.threshold in (highest, max(highest, 50))
    np.testing.assert_array_equal(saved(paths[0]).logits, old(paths[0]).logits)


def scores_of_test(trained, decision, *flags):
    write_with_decision(trained('plain')[1], Path('new.pth'), decision)
    command = ['test', 'new.pth', '--data-root', 'data', '--degradation', 'none', '--no-fast', *flags]
    assert main([*command, '--work-dir', 'scored']) == 0
    (scores,) = json.loads(Path('scored/metrics.json').read_text()).values()
    return scores


@pytest.mark.parametrize('flags', [[], ['--tta']])
def test_a_test_run_counts_alarms_and_objects_at_the_models_threshold(flags, trained):
    scenes(3)
    low, high = (scores_of_test(trained, dict(threshold=points), *flags) for points in (10.0, 99.0))
    for key in ('false_alarm_rate', 'found_rate', 'objects_found'):
        assert (low[key], high[key]) == (1, 0)
    assert low['dice'] == high['dice']


def test_a_test_run_looks_again_as_predict_does(trained, monkeypatch):
    monkeypatch.setattr(predictor, 'choose_crop', lambda *_: np.array([[0, 0.25], [0.5, 1]]))
    photo = scenes(1)[0]
    scores_of_test(trained, dict(second_look=True), '--out', 'maps')
    written = read_map(next(Path('maps').rglob('0.png'))) / 255
    twice, once = (mmcos.load('new.pth', fast=False, second_look=look)(photo) for look in (None, False))
    assert np.abs(written - twice.probability).max() <= 1 / 255 < np.abs(written - once.probability).max()


def test_a_test_run_names_the_photos_that_chose_its_threshold(trained, capsys):
    chosen_on = fingerprints(scenes(3)[2:])
    scores = scores_of_test(trained, dict(threshold=99.0, chosen_on=chosen_on))
    assert 'dice' in scores and not {'false_alarm_rate', 'found_rate'} & set(scores)
    assert f"chose the model's threshold ({Path('data/test/images/2.png')})" in capsys.readouterr().err
    assert chosen_on[0] not in next(Path('scored').glob('*/scores.json')).read_text()
    assert (
        main(
            [
                'robustness',
                'new.pth',
                '--data-root',
                'data',
                '--out',
                'r',
                '--degradations',
                'haze',
                '--levels',
                'light',
            ]
        )
        == 0
    )
    header = Path('r/robustness.csv').read_text().splitlines()[0].split(',')
    assert 'dice' in header and 'false_alarm_rate' not in header
    assert capsys.readouterr().err.count("chose the model's threshold") == 1
