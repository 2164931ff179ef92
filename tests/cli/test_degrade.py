import numpy as np
import pytest
from PIL import Image

from mmcos.cli import main
from mmcos.imaging.decoding import IMAGE_SUFFIXES
from mmcos.imaging.degradations import degrade, rng_for
from mmcos.imaging.masks import read_mask
from mmcos.imaging.reading import read_image
from mmcos.imaging.synthetic import camouflage_pair

IMAGE, MASK = (array[:32] for array in camouflage_pair(48, np.random.default_rng(0)))


def make(root, photos, others=(), **options):
    for name in (*photos, *others):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if name in photos:
            Image.fromarray(IMAGE).save(root / name, **options)
        elif name.endswith('.txt'):
            (root / name).write_text('notes')
        else:
            Image.fromarray(MASK).save(root / name)
    return root


def contents(root):
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in root.rglob('[!.]*.*')}


def run(source, target, *options):
    return main(['degrade', str(source), str(target), '--preset', 'low-light', *options])


@pytest.mark.parametrize(
    'photos, others',
    [
        (
            ['Train/Image/a.jpg'],
            ['Train/GT_Object/a.png', 'Train/GT_Edge/a.png', 'Train/depth/a.png', 'i.txt'],
        ),
        (['Images/Train/a.jpg', 'Images/Test/mask_b.jpg'], ['GT/a.png', 'GT/mask_b.png']),
        (['train/Image/a.jpg'], ['train/Scribble/a.png']),
        (['im/a.jpg', 'im/b.jpg', 'loose/c.jpg'], ['drawn/a.png', 'view/a.png', 'loose/d.png']),
        (['images/a.png', 'test/images/b.png'], ['masks/a.png', 'clean/a.png']),
        (['crack/Imgs/a.jpg', 'crack/Imgs/b.png'], ['crack/Imgs/a.png', 'crack/Imgs/b_mask.png']),
        (['蟹 [1].JPG', 'trip/b.png', *(f'{suffix[1:]}{suffix}' for suffix in IMAGE_SUFFIXES)], []),
    ],
)
def test_photos_change_and_all_else_is_copied(tmp_path, photos, others):
    source = make(tmp_path / 'source', photos, others)
    before = contents(source)
    assert run(source, tmp_path / 'copy') == 0
    copy = contents(tmp_path / 'copy')
    assert contents(source) == before and copy.keys() == before.keys()
    assert all(copy[name] == before[name] for name in others)
    assert all(read_image(tmp_path / 'copy' / name).mean() < 0.6 * IMAGE.mean() for name in photos)


def test_the_copy_follows_from_the_seed_and_the_name(tmp_path):
    source = make(tmp_path / 'source', ['a.png', 'b.jpg'])
    for target, seed in (('x', '7'), ('x', '7'), ('y', '7'), ('z', '8')):
        assert run(source, tmp_path / target, '--seed', seed, '--level', 'heavy') == 0
    assert contents(tmp_path / 'x') == contents(tmp_path / 'y') != contents(tmp_path / 'z')
    assert np.array_equal(
        Image.open(tmp_path / 'x/a.png'), degrade(IMAGE, 'low-light', 'heavy', rng_for('a', 7))
    )


@pytest.mark.parametrize('name', ['a.jpg', 'a.png', 'a.tif', 'a.webp'])
@pytest.mark.parametrize('orientation', [3, 5, 6, 8])
def test_a_rotated_photo_still_fits_its_mask(tmp_path, name, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    source = make(tmp_path / 'source', [f'images/{name}'], ['masks/a.png'], exif=exif)
    assert run(source, tmp_path / 'copy') == 0
    roots = (source, tmp_path / 'copy')
    assert np.array_equal(*(read_mask(root / 'masks/a.png', root / 'images' / name) for root in roots))
    assert np.corrcoef(*(read_image(root / 'images' / name).ravel() for root in roots))[0, 1] > 0.8


@pytest.mark.parametrize('target', ['source', 'source/inside', '.', 'link', 'used', 'used/a.jpg', 'earlier'])
def test_nothing_is_overwritten(tmp_path, capsys, target):
    source = make(tmp_path / 'source', ['a.jpg'])
    make(tmp_path / 'used', ['a.jpg'])
    (tmp_path / 'link').symlink_to(source)
    run(source, tmp_path / 'earlier', '--seed', '1')
    before = contents(tmp_path)
    assert run(source, tmp_path / target) == 1
    assert 'error' in capsys.readouterr().err
    assert contents(tmp_path) == before


def test_a_bad_photo_is_named_and_the_rest_are_done(tmp_path, capsys):
    source = make(tmp_path / 'source', ['b.jpg'])
    (source / 'a.jpg').touch()
    assert run(source, tmp_path / 'copy') == 1
    assert 'a.jpg cannot be read' in capsys.readouterr().err
    assert list(contents(tmp_path / 'copy')) == ['b.jpg']


def test_a_source_with_no_photos(tmp_path, capsys):
    assert run(make(tmp_path / 'source', [], ['masks/a.png']), tmp_path / 'copy') == 1
    assert 'no photos' in capsys.readouterr().err
    assert not (tmp_path / 'copy').exists()


def test_a_repeat_keeps_an_edit(tmp_path, capsys):
    source = make(tmp_path / 'source', ['images/a.jpg'], ['masks/a.png'])
    assert run(source, tmp_path / 'copy') == 0
    Image.fromarray(~MASK).save(tmp_path / 'copy/masks/a.png')
    before = contents(tmp_path)
    assert run(source, tmp_path / 'copy') == 1
    assert 'a.png would be overwritten' in capsys.readouterr().err
    assert contents(tmp_path) == before


def test_clean_counterparts_and_depth_are_not_degraded(tmp_path):
    source = make(tmp_path / 'source', ['images/a.png', 'clean/a.png', 'depth/a.png'], ['masks/a.png'])
    assert run(source, tmp_path / 'copy') == 0
    assert [name for name, data in contents(tmp_path / 'copy').items() if data != contents(source)[name]] == [
        'images/a.png'
    ]


def test_deep_photos_are_read_at_one_depth(tmp_path):
    (tmp_path / 'in').mkdir()
    grey = np.random.default_rng(0).integers(0, 60, (32, 48), np.uint16)
    for name, gain in (('dim', 16), ('bright', 64)):
        Image.fromarray(grey * gain).save(tmp_path / f'in/{name}.png')
    assert run(tmp_path / 'in', tmp_path / 'out') == 0
    in_12_bits = np.dstack(3 * [grey]).astype(np.uint8)
    expected = degrade(in_12_bits, 'low-light', 'medium', rng_for('dim', 0))
    np.testing.assert_array_equal(read_image(tmp_path / 'out/dim.png'), expected)
