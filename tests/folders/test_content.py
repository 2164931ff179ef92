"""Layouts that no name gives away, so that only the pictures can tell."""

import json

import cv2
import numpy as np
import pytest
from PIL import Image

from mmcos.errors import MmcosError
from mmcos.folders.checking import check_split, unused_notices
from mmcos.folders.content import looks_like_mask
from mmcos.folders.layouts import DataFolder, masks_among
from mmcos.folders.outputs import guard
from mmcos.folders.pairing import read_truth
from mmcos.imaging.synthetic import camouflage_pair
from mmcos.imaging.writing import write_image

PHOTO, MASK = camouflage_pair(96, np.random.default_rng(0))
WHITE = MASK.astype(np.uint8) * 255
GREY = cv2.cvtColor(PHOTO, cv2.COLOR_RGB2GRAY)
LINES = np.where(np.add.outer(np.arange(96), np.arange(96)) % 31 < 2, 255, 0).astype(np.uint8)
BACKLIT = np.where(MASK, GREY // 16 + 8, 255).astype(np.uint8)
PICTURES = {
    'backlit.png': (BACKLIT, False),
    'small backlit.jpg': (np.pad(BACKLIT, 80, constant_values=255), False),
    'inverted.jpg': (~WHITE, True),
    'trimap.png': (WHITE // 255 + 1, True),
    'soft.png': (cv2.GaussianBlur(WHITE, (0, 0), 2), True),
    'lossy.jpg': (WHITE, True),
    'lines.png': (LINES, True),
    'empty.jpg': (WHITE * 0, True),
    'ones.png': (WHITE // 255, True),
    'red.jpg': (np.dstack([WHITE // 2, WHITE * 0, WHITE * 0]), True),
    'grey.png': (GREY, False),
    'night.png': (GREY // 16, False),
    'ultrasound.png': (GREY * MASK, False),
    'on white.png': (np.pad(PHOTO[:24, :24], ((36, 36), (36, 36), (0, 0)), constant_values=255), False),
}


@pytest.mark.parametrize('name', PICTURES)
def test_masks_are_told_from_photos(tmp_path, name):
    pixels, is_mask = PICTURES[name]
    Image.fromarray(pixels).save(tmp_path / name)
    assert looks_like_mask(tmp_path / name) == is_mask


def draw(root, photos, masks=''):
    """Two pictures for each pattern."""
    for patterns, pixels in ((photos, PHOTO), (masks, WHITE)):
        for path in (root / pattern.format(n) for pattern in patterns.split() for n in (1, 2)):
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(path)
    return root


def paired(root, split):
    sets = DataFolder(root).pairings(split).values()
    assert not any(pairing.orphans or pairing.spare_masks for pairing in sets)
    files = [path for pairing in sets for pair in pairing.pairs for path in (pair.image, *pair.masks)]
    return ' '.join(path.relative_to(root).as_posix() for path in files if '1' in path.name)


@pytest.mark.parametrize(
    'photos, masks, train, test',
    [
        (
            'JPEGImages/{}.jpg',
            'SegmentationClass/{}.png SegmentationObject/{}.png',
            'JPEGImages/1.jpg SegmentationClass/1.png',
            None,
        ),
        (
            'images/{}.jpg test_images/{}.jpg',
            'masks/{}.png test_masks/{}.png',
            'images/1.jpg masks/1.png',
            'test_images/1.jpg test_masks/1.png',
        ),
        ('b/{}.png', 'a/{}.jpg', 'b/1.png a/1.jpg', None),
        ('{}.jpg', 'drawn/{}.png', '1.jpg drawn/1.png', None),
        ('{}.png', '{}_anno.png', '1.png 1_anno.png', None),
        ('{}.png', '{}.bmp', '1.png 1.bmp', None),
        ('Imgs/{}.jpg depth/{}.png', 'GT/{}.png Edge/{}.png maps/{}.png', 'Imgs/1.jpg GT/1.png', None),
        (
            'DIS-TR/im/{}.jpg DIS-TE1/im/{}.jpg DIS-TE2/im/{}.jpg',
            'DIS-TR/gt/{}.png DIS-TE1/gt/{}.png DIS-TE2/gt/{}.png',
            'DIS-TR/im/1.jpg DIS-TR/gt/1.png',
            'DIS-TE1/im/1.jpg DIS-TE1/gt/1.png DIS-TE2/im/1.jpg DIS-TE2/gt/1.png',
        ),
        (
            'train_x/{}.jpg test_x/{}.jpg',
            'train_y/{}.png test_y/{}.png',
            'train_x/1.jpg train_y/1.png',
            'test_x/1.jpg test_y/1.png',
        ),
        (
            'train/a{}.jpg test/b{}.jpg',
            'y/a{}.png y/b{}.png',
            'train/a1.jpg y/a1.png',
            'test/b1.jpg y/b1.png',
        ),
        (
            'train/good/{}.png test/good/{}.png test/dent/{}.png',
            'ground_truth/dent/{}_mask.png',
            'train/good/1.png',
            'test/dent/1.png ground_truth/dent/1_mask.png test/good/1.png',
        ),
    ],
)
def test_any_layout(tmp_path, photos, masks, train, test):
    draw(tmp_path, photos, masks)
    assert paired(tmp_path, 'train') == train
    assert paired(tmp_path, 'test') == (test or train)
    assert not unused_notices(DataFolder(tmp_path))


def test_good_images_are_empty_and_cannot_train_alone(tmp_path):
    draw(tmp_path, 'train/good/{}.png test/good/{}.png test/dent/{}.png', 'ground_truth/dent/{}_mask.png')
    (pairing,) = DataFolder(tmp_path).pairings('test').values()
    assert [read_truth(pair).sum() for pair in pairing.pairs] == [MASK.sum(), MASK.sum(), 0, 0]
    with pytest.raises(MmcosError, match='only good images.*mmcos prepare'):
        check_split(DataFolder(tmp_path), 'train')


@pytest.mark.parametrize(
    'photos, masks, message',
    [
        (
            'images/{}_training.tif',
            '1st_manual/{}_manual1.gif mask/{}_training_mask.gif',
            '1st_manual.*mask.*--masks DIR',
        ),
        (
            'images/train/good/{}.jpg images/train/good/x{}.jpg',
            'masks/train/good/{}.png',
            'x2.jpg have no mask',
        ),
        ('left/{}.jpg right/{}.jpg', 'masks/{}.png', 'left or of .*right.*--masks DIR'),
        ('images/a/{0}.jpg images/b/{0}.jpg', 'masks/{}.png', 'a/1.jpg, .*b/1.jpg share one name'),
        ('images/test/{}.jpg', 'masks/train/{}.png', 'no train data'),
        ('a/{}.jpg', 'b/x{}.png', r'a \(2\), .*b \(2\).*--masks DIR'),
        ('crack/images/{}.jpg sound/images/{}.jpg', 'crack/masks/{}.png', 'sound/images/2.jpg have no mask'),
        ('train/images/{}.jpg train/sound/{}0.jpg', 'train/masks/{}.png', 'sound/20.jpg have no mask'),
    ],
)
def test_doubt_stops_a_run(tmp_path, photos, masks, message):
    with pytest.raises(MmcosError, match=message):
        check_split(DataFolder(draw(tmp_path, photos, masks), 'custom'), 'train')


def test_a_picture_of_an_unreadable_type_is_named(tmp_path):
    draw(tmp_path, 'images/{}.jpg', 'masks/{}.png')
    (tmp_path / 'images/1.dng').touch()
    check_split(DataFolder(tmp_path), 'train')
    (tmp_path / 'images/1.jpg').unlink()
    with pytest.raises(MmcosError, match='1.dng'):
        check_split(DataFolder(tmp_path), 'train')


@pytest.mark.parametrize('figure', [('fig{}.jpg fig{}.png', ''), ('fig{}.jpg', 'fig{}.png')])
def test_a_figure_beside_a_readme_is_no_pair(tmp_path, figure):
    draw(draw(tmp_path, 'crack/{}.jpg', 'crack/{}.png'), *figure)
    (tmp_path / 'README.md').touch()
    assert paired(tmp_path, 'train') == 'crack/1.jpg crack/1.png'
    assert f'4 in {tmp_path}.' in unused_notices(DataFolder(tmp_path))[0]


def test_recorded_results_are_not_data(tmp_path):
    draw(tmp_path, 'images/{}.jpg', 'masks/{}.png')
    maps = [tmp_path / f'out/{n}.png' for n in (1, 2)]
    with guard(tmp_path / 'out', maps):
        for path in maps:
            write_image(path, WHITE)
    assert paired(tmp_path, 'train') == 'images/1.jpg masks/1.png'


def test_masks_among(tmp_path):
    draw(
        tmp_path,
        'a/x/{}.jpg b/{}.jpg c/{}.jpg c/{}_mask.jpg d/labels/{}.jpg d/corks/{}.jpg',
        'a/y/{}.png a/z/{}.png b/{}.png c/scan{}.png',
    )
    files = sorted(tmp_path.rglob('*.*'))
    assert masks_among(files) == {*tmp_path.glob('a/[yz]/*'), *tmp_path.glob('b/*.png')}
    assert masks_among([]) == masks_among(files[:1]) == set()


def test_a_silhouette_in_a_jpeg_is_a_mask_only_by_name(tmp_path):
    draw(tmp_path, 'labelled/front/{}.jpg b/images/{}.jpg', 'labelled/back/{}.jpg b/GT/{}.jpg')
    assert masks_among(sorted(tmp_path.rglob('*.jpg'))) == set(tmp_path.glob('b/GT/*'))


@pytest.mark.parametrize(
    'photo, mask',
    [
        ('set/photos/all/{}.jpg', 'set/truth/objects/{}.png'),
        ('images/{}.jpg', 'masks/2024/may/{}_mask.png'),
        ('images/train/day{0}/{0}.jpg', 'masks/train/{}.png'),
    ],
)
def test_names_pair_at_any_depth(tmp_path, photo, mask):
    assert paired(draw(tmp_path, photo, mask), 'train') == f'{photo.format(1)} {mask.format(1)}'


def test_a_folder_is_a_value(tmp_path):
    data = DataFolder(draw(tmp_path, 'images/{}.jpg', 'masks/{}.png'))
    draw(tmp_path, 'images/a{}.jpg', 'masks/a{}.png')
    assert [len(folder.sets('train')[tmp_path.name]) for folder in (data, DataFolder(tmp_path))] == [2, 4]


def test_annotations_get_the_command_that_converts_them(tmp_path):
    draw(tmp_path, '{}.jpg')
    shapes = [dict(label='crack', shape_type='polygon', points=[[1, 1], [9, 1], [9, 9]])]
    (tmp_path / '1.json').write_text(json.dumps(dict(shapes=shapes, imagePath='1.jpg')))
    with pytest.raises(MmcosError, match='labelme.*mmcos prepare'):
        DataFolder(tmp_path).pairings('train')
