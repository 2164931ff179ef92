import shutil

import numpy as np
import pytest
from PIL import Image

from mmcos.folders.copies import copy_groups, fingerprints, known_copies
from mmcos.folders.splits import all_pairs, split_pairs


def add(folder, name, seed, size=64, empty=False):
    coarse = np.random.default_rng(seed).integers(0, 256, (24, 24, 3), dtype=np.uint8)
    mask = np.zeros((size, size), bool)
    mask[10:30, 10:30] = not empty
    for kind, suffix, image in (
        ('images', 'jpg', Image.fromarray(coarse).resize((size, size))),
        ('masks', 'png', Image.fromarray(mask)),
    ):
        (folder / kind).mkdir(parents=True, exist_ok=True)
        image.save(folder / kind / f'{name}.{suffix}')


def names(root, split, **options):
    return [
        pair.name for pair in all_pairs(split_pairs(root, split=split, **{'val_fraction': 0.3, **options}))
    ]


@pytest.fixture
def root(tmp_path):
    for n in range(50):
        add(tmp_path / 'train', f'{n:02}', n)
    return tmp_path


def test_resized_copies_stay_together(root):
    for n in range(50):
        add(root / 'train', f'{n:02}-large', n, size=100)
    train, val = ({name[:2] for name in names(root, split)} for split in ('train', 'val'))
    assert 8 < len(val) < 24 and not train & val and len(train | val) == 50


def test_adding_or_renaming_moves_no_other_pair(root):
    before = set(names(root, 'val'))
    add(root / 'train', '0', 99)
    assert set(names(root, 'val')) - {'0'} == before != set(names(root, 'val', val_seed=1))
    for path in list(root.glob('train/*/*')):
        path.rename(path.with_stem(path.stem[::-1] + 'x'))
    assert {name[-2::-1] for name in names(root, 'val')} - {'0'} == before


def test_a_slice_that_could_not_judge_is_not_held_out(root):
    held = names(root, 'val')
    assert names(root, 'val', val_at_least=len(held) + 1) == []
    for name in held:
        add(root / 'train', name, int(name), empty=True)
    assert split_pairs(root, split='val', val_fraction=0.3) == {} and len(names(root, 'train')) == 50


def test_the_users_own_folder_validates_beside_a_test_split(root):
    add(root / 'val', 'new', 100)
    add(root / 'val', 'copy', 7, size=80)
    assert names(root, 'test') == ['copy', 'new'] and len(names(root, 'val')) > 2
    shutil.copytree(root / 'val', root / 'test')
    assert names(root, 'val', val_at_least=1) == ['new'] and len(names(root, 'train')) == 50
    assert names(root, 'val') == []  # one image cannot choose a model
    assert names(root, 'val', val_fraction=0) == []


def test_position_is_the_seeded_shuffle(root):
    held = sorted(np.random.default_rng(3).permutation(50)[:15])
    assert names(root, 'val', split_by='position', val_seed=3) == [f'{n:02}' for n in held]


def test_the_search_equals_comparing_all_pairs():
    rng = np.random.default_rng(0)
    bits = rng.integers(0, 2, (40, 256))[rng.integers(0, 40, 300)] ^ (rng.random((300, 256)) < 0.045)
    hashes = [np.packbits(row).tobytes().hex() for row in bits]
    close = (bits[:, None] != bits).sum(axis=2) <= 20
    assert known_copies(hashes[:100], hashes[90:]) == close[:100, 90:].any(axis=0).tolist()
    linked = np.linalg.matrix_power(close.astype(float), 32) > 0
    groups = np.array(copy_groups(hashes))
    assert np.array_equal(groups[:, None] == groups, linked)
    assert copy_groups([]) == known_copies([], []) == []


def test_a_changed_file_is_hashed_again(tmp_path):
    add(tmp_path, 'a', 0)
    before = fingerprints([tmp_path / 'images/a.jpg'])
    add(tmp_path, 'a', 1)
    assert known_copies(before, fingerprints([tmp_path / 'images/a.jpg'])) == [False]


def test_real_photos_of_one_kind_are_no_copies(real_data):
    train, test = (
        fingerprints(sorted(real_data.glob(f'cracks/{split}/images/*'))) for split in ('train', 'test')
    )
    assert len(set(copy_groups(train + test))) == 118
