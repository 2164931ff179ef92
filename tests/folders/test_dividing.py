import shutil

import numpy as np
import pytest
from PIL import Image

from mmcos.folders import DataFolder, all_pairs, divide, hashes
from mmcos.folders.dividing import divide_by_hashes, divide_by_position, hold_out
from mmcos.folders.looks import Look


def add(folder, name, seed, size=64, empty=False):
    coarse = np.random.default_rng(seed).integers(0, 256, (24, 24, 3), dtype=np.uint8)
    mask = np.zeros((size, size), bool)
    mask[size // 4 : size // 2, size // 4 : size // 2] = not empty
    for kind, suffix, image in (
        ('images', 'jpg', Image.fromarray(coarse).resize((size, size))),
        ('masks', 'png', Image.fromarray(mask)),
    ):
        (folder / kind).mkdir(parents=True, exist_ok=True)
        image.save(folder / kind / f'{name}.{suffix}')


def names(division):
    return [[pair.name for pair in all_pairs(sets)] for sets in division[:2]]


def divided(root, fraction=0.3, seed=0, at_least=10):
    return names(divide(DataFolder(root), fraction, seed, at_least))


@pytest.fixture
def root(tmp_path):
    for n in range(50):
        add(tmp_path / 'train', f'{n:02}', n)
    return tmp_path


def test_resized_copies_stay_together(root):
    for n in range(50):
        add(root / 'train', f'{n:02}-large', n, size=100)
    train, val = ({name[:2] for name in side} for side in divided(root))
    assert len(val) == 15 and not train & val and len(train | val) == 50


def test_adding_moves_at_most_one_pair_and_renaming_none(root):
    add(root / 'train', '50', 50)
    before = set(divided(root)[1])
    for path in list(root.glob('train/*/*')):
        path.rename(path.with_stem(path.stem[::-1] + 'x'))
    assert {name[-2::-1] for name in divided(root)[1]} == before != set(divided(root, seed=1)[1])
    before = set(divided(root)[1])
    add(root / 'train', 'new', 99)
    assert len(before - set(divided(root)[1])) <= 1


@pytest.mark.parametrize(
    'fraction, at_least, held', [(0.3, 10, 15), (0.02, 10, 10), (0.02, 11, 0), (0.3, 16, 0), (0, 1, 0)]
)
def test_the_share_grows_to_the_minimum_where_a_fifth_reaches_it(root, fraction, at_least, held):
    train, val = divided(root, fraction, at_least=at_least)
    assert len(val) == held and sorted(train + val) == [f'{n:02}' for n in range(50)]


@pytest.mark.parametrize('objects, held', [(1, 0), (2, 1), (10, 3)])
def test_each_side_gets_its_share_of_rare_objects(root, objects, held):
    for n in range(objects, 50):
        add(root / 'train', f'{n:02}', n, empty=True)
    _, val = divided(root)
    assert sum(int(name) < objects for name in val) == held and len(val) == (15 if held else 0)


def test_the_users_own_folder_validates_or_else_trains(root):
    add(root / 'val', '00', 100)
    add(root / 'val', 'copy', 7, size=80)
    assert len(sum(divided(root), [])) == 50  # with no test split, it is the test set
    shutil.copytree(root / 'val', root / 'test')
    train, val = divided(root, at_least=1)
    assert val == ['val/00'] and len(train) == 51
    assert 'copy.jpg' in divide(DataFolder(root), val_at_least=1).notices[0]
    train, val = divided(root)
    assert len(set(train + val)) == 52 and len(val) >= 15
    assert [len(side) for side in divided(root, fraction=0)] == [52, 0]


def held_out(groups, empty, count, seed=0, at_least=1):
    looks = [Look(b'%d' % n, b'', b'', b'', bytes([not is_empty] * 3)) for n, is_empty in enumerate(empty)]
    return np.array(hold_out(looks, groups, count, seed, at_least))


def test_large_groups_reach_the_minimum_but_leave_most_to_train():
    groups, empty = [n // 7 for n in range(210)], [False] * 210
    assert held_out(groups, empty, 30, at_least=30).sum() == 35
    assert held_out(groups, empty, 30).sum() == 28
    assert not held_out([0] * 200 + [1] * 10, empty, 30, at_least=30).any()


@pytest.mark.parametrize('seed', range(3))
def test_whole_groups_give_the_share_of_both_kinds(seed):
    groups = np.random.default_rng(seed).integers(0, 80, 400)
    empty = groups % 4 == 0
    held = held_out(groups.tolist(), empty.tolist(), 80, seed)
    assert not set(groups[held]) & set(groups[~held])
    assert [held[empty].mean(), held[~empty].mean()] == pytest.approx([0.2, 0.2], abs=0.02)


def test_a_run_of_format_1_has_its_seeded_shuffle(root):
    held = sorted(np.random.default_rng(3).permutation(50)[:15])
    assert names(divide_by_position(DataFolder(root), 0.3, 3))[1] == [f'{n:02}' for n in held]


def test_a_run_of_format_2_has_the_pairs_of_its_hashes(root):
    found = hashes(sorted(root.glob('train/images/*')))
    # Its warm start had trained on three of those that now validate.
    train, val = names(divide_by_hashes(DataFolder(root), found[2:], found[:5]))
    assert (val, train) == ([f'{n:02}' for n in range(5)], [f'{n:02}' for n in range(5, 50)])
    for split in ('val', 'test'):
        add(root / split, 'own', 100)
    train, val = names(divide_by_hashes(DataFolder(root), found, hashes([root / 'val/images/own.jpg'])))
    assert (len(train), val) == (50, ['own'])
