import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from mmcos.cli import main
from mmcos.imaging.synthetic import write_camouflage_set


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_camouflage_set(tmp_path / 'set', train=8, test=4, size=96, seed=0)
    return tmp_path / 'set'


def test_a_sound_set_gets_a_contact_sheet(root, capsys):
    before = sorted(root.rglob('*'))
    assert main(['check-data', str(root)]) == 0
    output = capsys.readouterr().out
    assert 'set (train): 8 pairs' in output and 'set (test): 4 pairs' in output
    assert 'Faults: 0. Notices: 0.' in output
    sheet = np.asarray(Image.open('work_dirs/check-data/set.png'))
    assert (sheet == (0, 255, 200)).all(axis=2).sum() > 12 * 100  # the outlines
    assert sorted(root.rglob('*')) == before


def test_every_fault_is_named(root, capsys):
    (root / 'train/masks/train-0000.png').unlink()
    Image.new('L', (9, 9)).save(root / 'train/masks/train-0001.png')
    # Damage in the middle, which only decoding finds.
    damaged = root / 'test/images/test-0002.png'
    damaged.write_bytes(damaged.read_bytes()[:500] + bytes(2000) + damaged.read_bytes()[-500:])
    assert main(['check-data', str(root)]) == 1
    faults = capsys.readouterr().out.split('Faults, which stop a run')[1]
    for fault in ('train-0000.png has no mask', 'train-0001.png is 9 x 9', 'test-0002.png cannot be read'):
        assert fault in faults


def test_empty_masks_copies_and_leaks_are_notices(root, capsys):
    train, test = root / 'train/images', root / 'test/images'
    Image.new('L', (96, 96)).save(root / 'train/masks/train-0007.png')
    Image.new('L', (96, 96)).save(root / 'train/masks/spare.png')
    shutil.copy(train / 'train-0000.png', train / 'train-0001.png')
    shutil.copy(train / 'train-0002.png', test / 'test-0000.png')
    Image.open(train / 'train-0003.png').resize((192, 192)).save(test / 'again.jpg', quality=95)
    Image.open(root / 'train/masks/train-0003.png').resize((192, 192)).save(root / 'test/masks/again.png')
    assert main(['check-data', str(root)]) == 0
    output = capsys.readouterr().out
    assert f'no object: {root}/train/masks/train-0007.png' in output
    assert f'no image are ignored: {root}/train/masks/spare.png' in output
    assert f'Copies within train: {train}/train-0000.png = {train}/train-0001.png' in output
    assert f'In both train and test: {train}/train-0002.png = {test}/test-0000.png' in output
    assert f'{train}/train-0003.png = {test}/again.jpg' in output
    assert 'Notices: 4.' in output


def test_inverted_masks_are_a_fault(root, capsys):
    for path in root.glob('train/masks/*'):
        Image.fromarray(255 - np.asarray(Image.open(path))).save(path)
    assert main(['check-data', str(root)]) == 1
    assert 'look inverted' in capsys.readouterr().out


def test_a_set_with_no_foreground_is_a_fault(root, capsys):
    for path in root.glob('train/masks/*'):
        Image.new('L', (96, 96)).save(path)
    assert main(['check-data', str(root)]) == 1
    assert 'no foreground' in capsys.readouterr().out


def test_the_sheet_never_replaces_data(root, capsys):
    assert main(['check-data', str(root), '--sheet', str(root / 'test/masks/test-0000.png')]) == 1
    assert 'among the data' in capsys.readouterr().err
    assert Image.open(root / 'test/masks/test-0000.png').size == (96, 96)


@pytest.mark.skipif(sys.platform != 'linux', reason='other systems refuse such names')
def test_a_name_that_is_not_utf8(root, capsys):
    shutil.copy(root / 'train/masks/train-0000.png', root / 'train/masks/caf\udce9.png')
    assert main(['check-data', str(root)]) == 0
    assert 'masks/caf' in capsys.readouterr().out


def test_a_folder_with_no_data(root, capsys):
    assert main(['check-data', str(root / 'typo')]) == 1
    assert 'no such folder' in capsys.readouterr().err


def test_the_data_commands_load_no_torch():
    code = "import sys, mmcos.cli.check_data, mmcos.cli.degrade; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, '-c', code], check=True)


def test_real_images_and_masks_in_one_folder(real_data, tmp_path, capsys):
    assert main(['check-data', str(real_data / 'magnetic-tile'), '--sheet', str(tmp_path / 'a.png')]) == 0
    assert '45 pairs, 15 empty' in capsys.readouterr().out
