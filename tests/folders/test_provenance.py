"""Masks that a model drew, and that nobody checked, test no model."""

import numpy as np
import pytest

from mmcos.errors import MmcosError
from mmcos.folders import DataFolder, all_pairs
from mmcos.folders.provenance import PROVENANCE, Provenance, note_provenance, provenance_of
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
