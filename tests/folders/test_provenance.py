"""Masks that a model drew, and that nobody checked, test no model."""

import numpy as np
import pytest

from mmcos.cli import main
from mmcos.errors import MmcosError
from mmcos.folders import DataFolder, all_pairs
from mmcos.folders.outputs import guard
from mmcos.folders.provenance import PREDICTED, PROVENANCE, Provenance, note_provenance, provenance_of
from mmcos.imaging.writing import write_image

UNCHECKED, CHECKED = Provenance('camouflage'), Provenance('camouflage', True, 'holiday/1.jpg')


def add_pair(root, name, provenance=None, split='train'):
    rng = np.random.default_rng(list(name.encode()))
    photo, mask = root / split / 'images' / f'{name}.png', np.zeros((48, 64), bool)
    top, left = rng.integers(0, 30, 2)
    mask[top : top + 15, left : left + 20] = True
    write_image(photo, rng.integers(0, 256, (6, 8, 3), np.uint8).repeat(8, 0).repeat(8, 1))
    write_image(root / split / 'masks' / f'{name}.png', mask)
    if provenance:
        note_provenance(root, photo, provenance)
    return photo


def names(root, split):
    return sorted(pair.image.stem for pair in all_pairs(DataFolder(root).sets(split)))


def test_the_last_whole_line_counts(tmp_path):
    first, second = add_pair(tmp_path, 'a', UNCHECKED), add_pair(tmp_path, 'sub/a', UNCHECKED)
    with (tmp_path / PROVENANCE).open('a') as file:
        file.write('\n[1]\n{"photo":"train/images/sub/a.png","model":"x","checked":true,"sou')
    note_provenance(tmp_path, first, CHECKED)
    assert provenance_of([first, second, add_pair(tmp_path, 'b')]) == {first: CHECKED, second: UNCHECKED}


@pytest.mark.parametrize('split, inside', [('', ''), ('test', ''), ('val', ''), ('train', 'train')])
def test_unchecked_masks_are_not_tested(tmp_path, split, inside, caplog):
    for name, provenance in dict(drawn=None, checked=CHECKED, unchecked=UNCHECKED).items():
        add_pair(tmp_path, name, provenance, split)
    assert names(tmp_path / inside, 'test') == ['checked', 'drawn']
    assert 'unchecked.png' in caplog.text
    if split in ('', 'train'):
        assert names(tmp_path, 'train') == ['checked', 'drawn', 'unchecked']


def test_moving_them_to_a_test_folder_does_not_help(tmp_path):
    add_pair(tmp_path, 'a', UNCHECKED)
    (tmp_path / 'train').rename(tmp_path / 'test')
    with pytest.raises(MmcosError, match='nobody has checked'):
        names(tmp_path, 'test')


def prepared(source, target, *options):
    """Each photo's split and provenance."""
    assert main(['prepare', str(source), str(target), *options]) == 0
    photos = list(target.glob('*/images/*'))
    known = provenance_of(photos)
    return {photo.stem: (photo.parts[-3], known.get(photo)) for photo in photos}


def test_prepare_keeps_the_record_and_trains_on_what_is_unchecked(tmp_path):
    given = {f'n{n}': [None, CHECKED, UNCHECKED, UNCHECKED][n % 4] for n in range(24)}
    for name, provenance in given.items():
        add_pair(tmp_path / 'a', name, provenance, '')
    for source, target, options in (('a', 'b', []), ('b', 'c', ['--resplit', '--seed', '1'])):
        found = prepared(tmp_path / source, tmp_path / target, '--test', '.5', '--val', '.2', *options)
        assert {name: provenance for name, (_, provenance) in found.items()} == given
        assert {split for split, provenance in found.values() if provenance == UNCHECKED} == {'train'}
        assert len(names(tmp_path / target, 'test')) == 6
    found = prepared(tmp_path / 'c', tmp_path / 'd', '--resplit', '--checked', '--test', '.5')
    assert len(names(tmp_path / 'd', 'test')) == 12 and found['n2'][1] == Provenance('camouflage', True)


def test_a_group_with_an_unchecked_mask_trains_whole(tmp_path):
    for n in range(12):
        add_pair(tmp_path / 'a', f'{n // 2}_{n}', UNCHECKED if n in (0, 2, 4, 6) else None)
    prepared(tmp_path / 'a', tmp_path / 'b', '--group', '^[^_]+', '--test', '.5')
    assert names(tmp_path / 'b', 'test') in (['4_8', '4_9'], ['5_10', '5_11'])


def test_a_stated_test_photo_neither_tests_nor_trains(tmp_path, capsys):
    for split in ('train', 'val', 'test'):
        add_pair(tmp_path / 'a', split, UNCHECKED, split)
    assert main(['check-data', str(tmp_path / 'a'), '--sheet', str(tmp_path / 'sheet.png')]) == 0
    assert '3 masks were drawn by a model' in ''.join(capsys.readouterr())
    assert prepared(tmp_path / 'a', tmp_path / 'b') == dict.fromkeys(('train', 'val'), ('train', UNCHECKED))
    assert 'test.png' in capsys.readouterr().err


def test_predicted_masks_are_model_labelled_until_they_are_edited(tmp_path):
    masks = [tmp_path / 'results' / f'{add_pair(tmp_path, name).stem}_mask.png' for name in 'ab']
    with guard(tmp_path / 'results', masks):
        for mask in masks:
            write_image(mask, np.eye(48, 64, dtype=bool))
    write_image(masks[1], np.eye(48, 64, 1, dtype=bool))
    found = prepared(
        tmp_path / 'train', tmp_path / 'b', '--images', 'images', '--masks', str(masks[0].parent)
    )
    assert found == {'a': ('train', PREDICTED), 'b': ('train', None)}
