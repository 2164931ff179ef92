from unittest import mock

import cv2
import numpy as np
import pytest
from PIL import Image

from mmcos.apis.prepare import SplitSettings, prepare_folder
from mmcos.errors import MmcosError
from mmcos.folders import (
    DataFolder,
    Pair,
    all_pairs,
    divide,
    fingerprints,
    hashes,
    leaks,
    seen_among,
    trained_among,
)
from mmcos.folders.copies import Scenes, copy_groups, join_groups
from mmcos.folders.looks import Look, look_at

SIDE = 192


def scene(seed):
    coarse = np.random.default_rng(seed).uniform(40, 200, (20, 20))
    return cv2.resize(coarse, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)


def shoot(root, name, seed, view=0, noise=4.0, dent=None, suffix='.png'):
    """One exposure of a view, with its own noise and light, and perhaps a faint dent at (y, x)."""
    random, mask = np.random.default_rng(seed), np.zeros((SIDE, SIDE), bool)
    if dent:
        mask[dent[0] : dent[0] + 8, dent[1] : dent[1] + 8] = True
    pixels = (scene(view) - 9 * mask) * random.uniform(0.95, 1.05) + random.normal(0, noise, mask.shape)
    return save(
        root, name, Image.fromarray(pixels.clip(0, 255).astype(np.uint8)), Image.fromarray(mask), suffix
    )


def save(root, name, image, mask, suffix, quality=90):
    pair = Pair(name, root / 'images' / (name + suffix), (root / 'masks' / f'{name}.png',))
    for path, picture in ((pair.image, image), (pair.masks[0], mask)):
        path.parent.mkdir(parents=True, exist_ok=True)
        picture.save(path, quality=quality, compress_level=0)
    return pair


def copy(root, name, pair, side=SIDE, quality=90, mask=None):
    image, mask = (Image.open(path).resize((side, side)) for path in (pair.image, mask or pair.masks[0]))
    return save(root, name, image, mask, '.jpg', quality)


def groups(pairs):
    return copy_groups(look_at(pairs))


@pytest.mark.parametrize('noise, suffix', [(4, '.png'), (4, '.jpg'), (1, '.jpg'), (0.3, '.png')])
def test_exposures_of_one_view_are_no_copies(tmp_path, noise, suffix):
    pairs = [shoot(tmp_path, f'{n}', n, noise=noise, suffix=suffix) for n in range(40)]
    assert len(set(groups(pairs))) == 40
    assert seen_among(pairs, fingerprints(pairs[:20])) == pairs[:20]


@pytest.mark.parametrize('one_view', [True, False])
@pytest.mark.parametrize('side, quality', [(SIDE, 90), (SIDE, 60), (128, 90), (300, 75)])
def test_a_copy_is_found_among_them(tmp_path, one_view, side, quality):
    pairs = [
        shoot(tmp_path, f'{n}', n, 0 if one_view else n, dent=(60, 90), suffix='.jpg') for n in range(24)
    ]
    again = copy(tmp_path, 'again', pairs[3], side, quality)
    assert seen_among([*pairs[12:], again], fingerprints(pairs[:12])) == [again]
    found = groups([*pairs, again])
    assert found[3] == found[-1] and len(set(found)) == 24


def test_photos_whose_masks_differ_are_no_copies_unless_the_pixels_are_the_same(tmp_path):
    dents = ((20, 20), (20, 120), None)
    first, *others = (shoot(tmp_path, f'{n}', 0, dent=dent) for n, dent in enumerate(dents))
    assert len(set(copy_groups(look_at([pair.image for pair in (first, *others)])))) == 1
    assert len(set(groups([first, *others]))) == 3
    relabelled = Pair('', first.image, others[0].masks)
    assert seen_among([*others, relabelled], fingerprints([first])) == [relabelled]
    assert seen_among([unlabelled := Pair('', others[0].image, ())], fingerprints([first])) == [unlabelled]


def test_a_hash_alone_is_believed_only_where_it_seldom_fires(tmp_path):
    views = [shoot(tmp_path, f'view{n}', n, n) for n in range(12)]
    again = copy(tmp_path, 'again', views[0], 128)
    assert seen_among([*views[6:], again], hashes([pair.image for pair in views[:6]])) == [again]


@pytest.mark.parametrize('noise', [2, 12])
def test_a_hash_alone_is_not_believed_under_a_fixed_camera(tmp_path, noise):
    parts = [shoot(tmp_path, f'{n}', n, noise=noise) for n in range(60)]
    seen = hashes([pair.image for pair in parts[:30]])
    assert set(seen) & set(hashes([pair.image for pair in parts[30:]]))
    with mock.patch.object(leaks.logger, 'warning') as warning:
        assert trained_among({'new': parts[30:]}, seen) == []
    assert '30 images resemble' in warning.call_args.args[0]


def test_a_hash_alone_still_knows_the_training_set(tmp_path):
    parts = [shoot(tmp_path, f'{n}', n, noise=20) for n in range(30)]
    with pytest.raises(MmcosError, match='trained on all 30'):
        trained_among({'old': parts}, hashes([pair.image for pair in parts]))


def test_a_fingerprint_is_short_and_draws_no_silhouette(tmp_path):
    pixels = np.full((SIDE, SIDE), 255, np.uint8)
    pixels[:, :96] = np.random.default_rng(0).integers(0, 99, (SIDE, 96))
    Image.fromarray(pixels).save(path := tmp_path / 'a.png')
    (text,) = fingerprints([path])
    assert len(text) < 256 and Look.of(text) == look_at([path])[0] and not Look.of(text).weights
    signs = np.unpackbits(np.frombuffer(Look.of(text).detail, np.uint8)).reshape(32, 32)
    assert [signs[:, :16].mean(), signs[:, 16:].mean()] == pytest.approx([0.5, 0.5], abs=0.08)


def test_the_hash_is_that_of_format_2(tmp_path):
    pixels = (np.arange(64 * 64).reshape(64, 64) ** 2 % 251).astype(np.uint8)
    Image.fromarray(pixels).save(path := tmp_path / 'a.png')
    released = ['caab955228ab755029ef4d50a94f03fe16ab037a162d417a57c9011657d80bbc']
    assert hashes([path]) == released
    Image.fromarray(pixels.T).save(path, compress_level=0)
    assert hashes([path]) != released


def test_each_photo_of_one_camera_meets_few_others_and_its_copy_among_them():
    random = np.random.default_rng(0)
    bits = (random.random(1280) < 0.5) ^ (random.random((3000, 1280)) < np.repeat([0.02, 0.15], [256, 1024]))
    bits[:50] = bits[50:100] ^ (random.random((50, 1280)) < np.repeat([0.01, 0.08], [256, 1024]))
    scenes = Scenes(
        [Look(row[:32].tobytes(), row[32:].tobytes(), b'', b'') for row in np.packbits(bits, axis=1)]
    )
    met = [scenes.around(index)[0] for index in range(50)]
    assert max(map(len, met)) <= 256 and all(index + 50 in others for index, others in enumerate(met))


def test_groups_join_through_each_other():
    first, second, third, fourth = join_groups('aabc', 'xyyz')
    assert first == second == third != fourth
    assert copy_groups([]) == []


def test_named_groups_overrule_a_guess(tmp_path):
    first = shoot(tmp_path / 'source', 'a', 0, dent=(9, 9))
    copy(tmp_path / 'source', 'b', first, 128)
    with pytest.raises(MmcosError, match='too few unrelated'):
        prepare_folder(tmp_path / 'source', tmp_path / 'out')
    summary = prepare_folder(tmp_path / 'source', tmp_path / 'out', splitting=SplitSettings(group='.+'))
    assert summary.images == {'train': 1, 'test': 1}


@pytest.mark.parametrize('count, val', [(120, 0), (180, 30)])
def test_prepare_sets_aside_only_what_training_validates_on(tmp_path, count, val):
    for n in range(count):
        shoot(tmp_path / 'source', f'{n}', n, dent=(n, 50) if n % 2 else None)
    summary = prepare_folder(tmp_path / 'source', tmp_path / 'out')
    division = divide(DataFolder(tmp_path / 'out'))
    assert summary.images['test'] == 0.15 * count and summary.images.get('val', 0) == val
    assert [len(all_pairs(sets)) for sets in division[:2]] == [summary.images['train'], val]


@pytest.mark.parametrize('pattern, count', [('camera-trap/*/*/*', 240), ('cracks/*/images/*', 118)])
def test_real_photos_of_one_kind_are_no_copies(real_data, pattern, count):
    assert len(set(groups(sorted(real_data.glob(pattern))))) == count
