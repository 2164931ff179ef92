import csv
import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

import mmcos
from mmcos.apis.calibrate import write_with_decision
from mmcos.cli import main
from mmcos.imaging.reading import read_map
from mmcos.imaging.synthetic import camouflage_pair
from mmcos.imaging.writing import write_image
from mmcos.inference import predictor
from tests import tiny


@pytest.fixture
def model(trained, tmp_path, monkeypatch):
    """One that is far too sure of everything, so that its probabilities crowd against 1."""
    monkeypatch.chdir(tmp_path)
    checkpoint = tiny.torch.load(trained('plain')[1])
    checkpoint['meta']['mmcos'].pop('decision', None)
    for name, tensor in checkpoint['state_dict'].items():
        if name.startswith('decode_head') and tensor.shape[:1] == (1,):
            tensor.mul_(10).add_(15 * name.endswith('bias'))
    tiny.torch.save(checkpoint, 'sure.pth')
    return 'sure.pth'


def photos(folder, count, seed, with_objects=None, size=64):
    """With masks beside them if `with_objects` says how many have an object."""
    rng, paths = np.random.default_rng(seed), []
    for index in range(count):
        photo, mask = camouflage_pair(size, rng)
        paths.append(Path(folder, '' if with_objects is None else 'images', f'{index}.png'))
        write_image(paths[-1], photo)
        if with_objects is not None:
            write_image(Path(folder, 'masks', f'{index}.png'), (mask > 0) & (index < with_objects))
    return paths


def second_highest(model, paths, **settings):
    return sorted(one.score for one in mmcos.load(model, threshold=50, **settings)(paths))[-2]


def calibrate(model, *arguments):
    return main(['calibrate', model, *arguments, '--false-alarms', '0.25'])


@pytest.mark.parametrize(
    'save', [['--min-area', '9'], ['--save', 'my model.pth'], ['--save', 'mine.safetensors']]
)
def test_the_printed_command_decides_with_the_threshold_of_the_empty_folder(save, model, capsys):
    empty, before = photos('trap/Nothing/night', 7, 1), Path(model).read_bytes()
    photos('trap/deer', 3, 2)
    assert calibrate(model, 'trap', '--empty', 'nothing', *save) == 0
    lines = capsys.readouterr().out.splitlines()
    threshold = second_highest(model, empty, min_area=9 * ('9' in save))
    assert threshold == round(threshold, 1) > 80 and f'Threshold: {threshold:g} out of 100' in lines
    assert main(shlex.split(lines[-1].replace('PHOTOS', 'trap'))[1:]) == 0
    with open('results/images.csv', encoding='utf-8-sig') as table:
        verdicts = [(row['verdict'] == 'object', float(row['score'])) for row in csv.DictReader(table)]
    assert len(verdicts) == 10 and all(verdict == (score > threshold) for verdict, score in verdicts)
    assert threshold in {score for _, score in verdicts}
    assert Path(model).read_bytes() == before and mmcos.load(model)(empty[0]).score <= 1


@pytest.mark.parametrize('masks', [True, False])
def test_val_chooses_the_threshold_and_test_stays_untouched(masks, model):
    empty = {
        split: photos(f'data/{split}', 9, seed, 2)[2:] if masks else photos(f'data/{split}/empty', 7, seed)
        for seed, split in enumerate(('train', 'val', 'test'), 1)
    }
    assert calibrate(model, 'data', '--save', 'mine.pth') == 0
    val, test = (second_highest(model, empty[split]) for split in ('val', 'test'))
    assert mmcos.load('mine.pth').threshold == val != test


@pytest.mark.parametrize('with_objects', [None, 0])
def test_empty_photos_are_enough(with_objects, model, capsys):
    empty = photos('scenes', 7, 1, with_objects)
    assert calibrate(model, 'scenes', '--save', 'mine.pth', '--second-look', '--min-area', '9') == 0
    assert 'how many the threshold would miss' in capsys.readouterr().out
    mine = mmcos.load('mine.pth')
    assert (mine.second_look, mine.min_area) == (True, 9)
    assert mine.threshold == second_highest(model, empty, second_look=True, min_area=9)


@pytest.mark.parametrize('flags', [[], ['--tta']])
def test_a_test_run_decides_and_looks_again_as_predict_does(flags, model, monkeypatch):
    monkeypatch.setattr(predictor, 'choose_crop', lambda *_: np.array([[0, 0.25], [0.5, 1]]))
    paths = photos('data/test', 9, 1, 2, size=96)
    settings = dict(second_look=not flags, fast=False)
    threshold = second_highest(model, paths[2:], **settings) if not flags else 99.0
    write_with_decision(model, Path('mine.pth'), dict(threshold=threshold, second_look=not flags))
    command = ['test', 'mine.pth', '--data-root', 'data', '--degradation', 'none', '--no-fast', *flags]
    assert main([*command, '--work-dir', 'scored', '--out', 'maps']) == 0
    (scores,) = json.loads(Path('scored/metrics.json').read_text()).values()
    if flags:
        assert scores['false_alarm_rate'] == scores['objects_found'] == 0 < scores['dice']
        return
    predictions = mmcos.load('mine.pth', fast=False)(paths)
    assert scores['false_alarm_rate'] == np.mean([bool(one.objects) for one in predictions[2:]]) < 0.2
    written = read_map(next(Path('maps').rglob('0.png'))) / 255
    assert np.abs(written - predictions[0].probability).max() <= 1 / 255
    assert np.abs(written - mmcos.load(model, fast=False)(paths[0]).probability).max() > 0.02


def test_a_released_onnx_file_keeps_its_probabilities_and_its_copy_has_the_threshold(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    graph = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["" : 18]>
        darkest (uint8[n, 8, 8, 3] image) => (float[n, 8, 8] logits) <int64[1] axis = {3}> {
            levels = Cast <to = 1> (image)
            logits = ReduceMin <keepdims = 0> (levels, axis)
        }""")
    stored = dict(size=[8, 8], tiled=False, threshold=0.9, restores=False, align_corners=False, trained_on=[])
    onnx.helper.set_model_props(graph, dict(mmcos=json.dumps(stored)))
    onnx.save(graph, 'old.onnx')
    for level in (3, 5, 20):
        write_image(f'scenes/{level}.png', np.full((8, 8, 3), level, np.uint8))
    assert calibrate('old.onnx', 'scenes', '--save', 'new.onnx') == 0
    old, new = (mmcos.load(name)('scenes/20.png') for name in ('old.onnx', 'new.onnx'))
    assert (old.threshold, old.score, len(old.objects)) == (0.9, 1 / (1 + np.exp(-20)), 1)
    assert (new.threshold, new.score, new.objects) == (90, 90, [])


@pytest.mark.parametrize(
    ('arguments', 'message'),
    [
        (['trap'], '--empty NAME; it has blank, deer'),
        (['trap', '--empty', 'blank', '--empty', 'nothing'], "named 'nothing'"),
        (['trap', '--empty', 'deer'], 'at least 3 empty photos'),
        (['trap/blank', '--save', 'sure.pth'], 'is an input'),
        (['trap/blank', '--save', 'other.pth'], 'would be overwritten'),
        (['trap/blank', '--save', 'mine.onnx'], 'must end in .pth'),
    ],
)
def test_calibrate_refuses(arguments, message, model, capsys):
    photos('trap/blank', 3, 1), photos('trap/deer', 2, 2)
    shutil.copy(model, 'other.pth')
    assert calibrate(model, *arguments) == 1 and message in capsys.readouterr().err
