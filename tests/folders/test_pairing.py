import numpy as np
import pytest
from PIL import Image

from mmcos.errors import MmcosError
from mmcos.folders.pairing import pair_folders, read_truth
from mmcos.folders.walking import list_images


def names(pairing):
    return [(pair.image.name, pair.masks[0].name) for pair in pairing.pairs]


@pytest.mark.parametrize('mask_folder', ['images', 'masks'])
@pytest.mark.parametrize(
    'image, mask',
    [
        ('x.jpg', 'x.png'),
        ('x.JPG', 'x.PNG'),
        ('x.png', 'x_mask.png'),
        ('x.tif', 'x-GT.bmp'),
        ('x.jpg', 'mask_x.png'),
        ('x.jpg', 'x.jpg.png'),
        ('x_image.png', 'x_mask.png'),
        ('img_7.png', 'mask_7.png'),
        ('v1.2 [a] (蟹).jpg', 'v1.2 [a] (蟹).png'),
        ('caf\u00e9.jpg', 'cafe\u0301.png'),
        ('IMG_1.jpg', 'img_1_mask.png'),
    ],
)
def test_names_that_pair(touch, image, mask, mask_folder):
    root = touch(f'images/{image}', f'{mask_folder}/{mask}', 'images/Thumbs.db', f'images/._{image}')
    pairing = pair_folders(root / 'images', root / mask_folder)
    assert names(pairing) == [(image, mask)]
    assert not pairing.orphans and not pairing.spare_masks


def test_a_gap_does_not_shift_the_rest(touch):
    root = touch('i/1.jpg', 'i/10.jpg', 'i/2.jpg', 'm/0.png', 'm/10.png', 'm/2.png')
    pairing = pair_folders(root / 'i', root / 'm')
    assert names(pairing) == [('10.jpg', '10.png'), ('2.jpg', '2.png')]
    assert (pairing.orphans, pairing.spare_masks) == ([root / 'i/1.jpg'], [root / 'm/0.png'])


def test_an_image_may_have_mask_in_its_name(touch):
    root = touch('i/face.jpg', 'i/face_mask.jpg', 'm/face.png', 'm/face_mask.png')
    assert names(pair_folders(root / 'i', root / 'm')) == [
        ('face.jpg', 'face.png'),
        ('face_mask.jpg', 'face_mask.png'),
    ]


@pytest.mark.parametrize(
    'files, masks, message',
    [
        (['i/x.jpg', 'i/x.png', 'm/x.png'], 'm', 'share one name'),
        (['i/x.tif', 'i/x.bmp'], 'i', 'share one name'),
        (['i/x.jpg', 'm/x.png', 'm/x.bmp'], 'm', 'more than one mask'),
        (['i/x.jpg', 'm/x.png', 'm/x_mask.png'], 'm', 'more than one mask'),
        (['i/x.jpg', 'i/x_img.jpg', 'm/x_mask.png'], 'm', 'could be the mask of'),
        (['i/x.jpg'], 'm', 'm is not a folder'),
    ],
)
def test_doubt_is_an_error(touch, files, masks, message):
    root = touch(*files)
    with pytest.raises(MmcosError, match=message):
        pair_folders(root / 'i', root / masks)


def test_every_pair_needs_its_clean_image(touch):
    root = touch('i/a.jpg', 'm/a.png', 'c/a.png')
    assert pair_folders(root / 'i', root / 'm', root / 'c').pairs[0].clean == root / 'c/a.png'
    touch('i/b.jpg', 'm/b.png')
    with pytest.raises(MmcosError, match='no clean image for .*b.jpg'):
        pair_folders(root / 'i', root / 'm', root / 'c')


def test_listing_skips_system_files_and_loops(touch):
    root = touch('b.PNG', 'a.jpg', 'a.txt', '.a.jpg', 'sub/c.jpg', '__MACOSX/c.jpg', '.cache/c.jpg')
    (root / 'sub/up').symlink_to(root)
    assert list_images(root) == [root / 'a.jpg', root / 'b.PNG']
    assert list_images(root, recursive=True) == [root / 'a.jpg', root / 'b.PNG', root / 'sub/c.jpg']


def test_each_folder_may_end_its_names_in_a_word_of_its_own(touch):
    root = touch('i/21_training.tif', 'i/22_training.tif', 'm/22_manual1.gif', 'm/21_manual1.gif')
    assert names(pair_folders(root / 'i', root / 'm')) == [
        ('21_training.tif', '21_manual1.gif'),
        ('22_training.tif', '22_manual1.gif'),
    ]


def test_numbered_masks_are_joined(tmp_path, photo, shape):
    Image.fromarray(photo).save(tmp_path / 'benign (1).png')
    Image.fromarray(shape).save(tmp_path / 'benign (1)_mask.png')
    Image.fromarray(shape[::-1]).save(tmp_path / 'benign (1)_mask_1.png')
    (pair,) = pair_folders(tmp_path, tmp_path).pairs
    assert np.array_equal(read_truth(pair), shape | shape[::-1])
