import re
import shutil
from itertools import cycle
from unittest import mock

import numpy as np
import pytest
from PIL import Image

from mmcos.errors import MmcosError
from mmcos.folders import DataFolder, checking, measuring, object_sizes
from mmcos.imaging.synthetic import write_camouflage_set


@pytest.fixture
def root(tmp_path):
    write_camouflage_set(tmp_path, train=6, test=0, size=48, seed=0)
    return tmp_path / 'train'


def check(root, task='custom', split='train'):
    with mock.patch.object(checking.logger, 'warning') as warning:
        checking.check_split(DataFolder(root, task), split)
    return [call.args[0] for call in warning.call_args_list]


def test_a_sound_set_with_an_empty_mask_passes(root):
    Image.new('L', (48, 48)).save(root / 'masks/train-0001.png')
    assert check(root) == []


def test_all_faults_are_named_at_once(root):
    (root / 'masks/train-0000.png').unlink()
    Image.new('L', (40, 48)).save(root / 'masks/train-0001.png')
    (root / 'images/train-0002.png').write_text('<html>')
    Image.fromarray(np.arange(48 * 48).reshape(48, 48).astype(np.uint8) % 3).save(
        root / 'masks/train-0003.png'
    )
    with pytest.raises(MmcosError) as error:
        check(root)
    for fault in (
        '0000.png has no mask',
        '0001.png is 40 x 48',
        '0002.png cannot be read',
        '0003.png would be',
    ):
        assert fault in str(error.value)


@pytest.mark.parametrize('suffix', ['.jpg', '.png', '.bmp', '.webp', '.tif'])
def test_a_cut_off_image_stops_it(root, suffix):
    source = root / 'images/train-0002.png'
    image, path = Image.open(source).copy(), source.with_suffix(suffix)
    source.unlink()
    image.save(path)
    whole = path.read_bytes()
    path.write_bytes(whole + b'a trailer, as cameras append' * 10)
    assert check(root) == []
    path.write_bytes(whole[:-200])
    with pytest.raises(MmcosError, match=f'0002{suffix} cannot be read'):
        check(root)


def test_a_clean_image_of_another_size_stops_it(root):
    shutil.copytree(root / 'images', root / 'clean')
    Image.new('RGB', (96, 96)).save(root / 'clean/train-0004.png')
    with pytest.raises(MmcosError, match='0004.png is 96 x 96'):
        check(root)


@pytest.mark.parametrize('kept', range(6))
def test_one_object_is_found_beyond_the_sample(root, monkeypatch, kept):
    monkeypatch.setattr(checking, '_DECODED_MASKS', 1)
    masks = sorted((root / 'masks').iterdir())
    for path in masks[:kept] + masks[kept + 1 :]:
        Image.new('L', (48, 48)).save(path)
    assert check(root) == []
    Image.new('L', (48, 48)).save(masks[kept])
    with pytest.raises(MmcosError, match='no foreground'):
        check(root)


def test_decoding_is_bounded(root, monkeypatch):
    decoded = []
    monkeypatch.setattr(checking, '_DECODED_MASKS', 2)
    monkeypatch.setattr(measuring, 'read_truth', lambda pair, *_, **__: decoded.append(pair) or np.eye(9))
    check(root)
    assert len(decoded) == 2


def test_spares_and_doubtful_rotation_are_only_notices(root, turned):
    shutil.copy(root / 'masks/train-0000.png', root / 'masks/spare.png')
    Image.open(root / 'images/train-0002.png').copy().save(root / 'images/train-0002.png', **turned(3))
    spare, rotation = check(root)
    assert 'spare.png' in spare
    assert 'EXIF' in rotation and '0002.png' in rotation


def test_scribbles_are_read_only_on_request(root):
    for path in (root / 'masks').iterdir():
        Image.fromarray(np.tile(np.arange(3, dtype=np.uint8), (48, 16))).save(path)
    shutil.copytree(root / 'masks', root / 'Scribble')
    assert check(root, 'scribble') == ['S-COD has 6 train pairs; the published set has 4,040.']
    with pytest.raises(MmcosError, match='several classes'):
        check(root)


def test_damage_inside_a_test_image_stops_a_test_run(root):
    path = root / 'images/train-0002.png'
    path.write_bytes(path.read_bytes()[:500] + bytes(900) + path.read_bytes()[-500:])
    with pytest.raises(MmcosError, match='0002.png cannot be read'):
        check(root, split='test')


def disc(radius, y=24):
    return np.hypot(*(np.mgrid[:48, :48] - [[[y]], [[24]]])) < radius


def save_masks(root, *masks):
    for path, mask in zip(sorted((root / 'masks').iterdir()), cycle(masks)):
        Image.fromarray(mask).save(path)


@pytest.mark.parametrize('radius, y', [(32, 24), (44, 0)])
def test_objects_that_fill_the_frame_are_not_inverted(root, radius, y):
    save_masks(root, disc(radius, y), disc(99), disc(99))
    assert check(root) == []


def test_a_few_inverted_masks_are_named(root):
    save_masks(root, disc(9), ~disc(9), disc(9), ~disc(0), disc(9), disc(0))
    (notice,) = check(root)
    assert re.findall(r'train-(\d+)', notice) == ['0001', '0003'] and 'inverted' in notice


@pytest.mark.parametrize('y', [24, 43])
def test_an_inverted_set_stops_it_until_the_user_overrules(root, y):
    save_masks(root, ~disc(15, y), ~disc(0), ~disc(0))
    with pytest.raises(MmcosError, match='6 of 6 masks look inverted.*white-is-object'):
        check(root)
    (root / 'white-is-object').touch()
    assert check(root) == []


def test_a_stack_stops_it(root):
    path = root / 'images/train-0002.png'
    image = Image.open(path).copy()
    path.unlink()
    image.save(path.with_suffix('.tif'), save_all=True, append_images=[image.rotate(90)])
    with pytest.raises(MmcosError, match='0002.tif is a stack'):
        check(root)


def test_object_sizes(root):
    for path in (root / 'masks').iterdir():
        Image.new('L', (48, 48)).save(path)
    bars = np.zeros((48, 48), bool)
    bars[:3], bars[10:15], bars[20:41] = True, True, True
    Image.fromarray(bars).save(path)
    (pairing,) = DataFolder(root).pairings('train').values()
    assert object_sizes(pairing.pairs) == [(48, 48, 5)]
