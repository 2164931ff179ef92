import json
import re
import shutil

import numpy as np
import pytest
from PIL import Image, ImageOps

from mmcos.cli import main
from mmcos.files import atomic_path
from mmcos.folders.outputs import guard
from mmcos.imaging.masks import read_mask

MASK = np.pad(np.ones((12, 20), bool), ((4, 32), (6, 38)))


def photo(seed):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (48, 64, 3), np.uint8))


def pairs(folder, numbers, name='part{part}_{n}'):
    """Four photos of each part. Every other part has no object."""
    for kind in ('images', 'masks'):
        (folder / kind).mkdir(parents=True, exist_ok=True)
    for n in numbers:
        stem = name.format(part=n // 4, n=n)
        photo(n).save(folder / f'images/{stem}.png')
        Image.fromarray(MASK & (n // 4 % 2 == 0)).save(folder / f'masks/{stem}.png')


def outline(path, *shapes, size=(64, 48)):
    shapes = shapes or [{'label': 'crack', 'points': [[2, 2], [30, 2], [2, 30]], 'shape_type': 'polygon'}]
    record = {'shapes': shapes, 'imagePath': path.name, 'imageWidth': size[0], 'imageHeight': size[1]}
    path.with_suffix('.json').write_text(json.dumps(record))


def contents(root):
    return {path.relative_to(root): path.read_bytes() for path in root.rglob('*') if path.is_file()}


def places(root):
    return {path.stem: path.parts[-3] for path in root.glob('*/images/*')}


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / 'source').mkdir()
    return tmp_path / 'source'


def prepare(*options, target='out'):
    return main(['prepare', 'source', target, *options])


def test_a_split_follows_the_seed_and_keeps_groups_whole(source, tmp_path):
    pairs(source, range(80))
    before = contents(source)
    for target, seed in (('a', '1'), ('b', '1'), ('c', '2')):
        assert prepare('--group', '^[^_]+', '--seed', seed, '--val', '.1', '--test', '.2', target=target) == 0
    assert contents(source) == before
    assert contents(tmp_path / 'a') == contents(tmp_path / 'b') != contents(tmp_path / 'c')
    assert len({(name.split('_')[0], split) for name, split in places(tmp_path / 'a').items()}) == 20
    for split, count in (('train', 56), ('val', 8), ('test', 16)):
        masks = [read_mask(path) for path in (tmp_path / 'a' / split / 'masks').iterdir()]
        assert len(masks) == count and sum(np.array_equal(mask, MASK) for mask in masks) == count / 2
    assert sorted(path.name for path in (tmp_path / 'a').iterdir()) == ['test', 'train', 'val']


def test_near_copies_stay_together(source, tmp_path):
    pairs(source, range(24), '{n}')
    for n in range(24):
        photo(n).save(source / f'images/copy{n}.jpg', quality=95)
        shutil.copy(source / f'masks/{n}.png', source / f'masks/copy{n}.png')
    assert prepare('--val', '.15') == 0
    found = places(tmp_path / 'out')
    assert len(set(found.values())) == 3 and all(found[f'{n}'] == found[f'copy{n}'] for n in range(24))


def test_an_existing_split_is_kept_and_gains_validation(source, tmp_path, capsys):
    pairs(source / 'train', range(2, 42))
    pairs(source / 'test', range(2))
    assert prepare('--val', '.15') == 0
    found = places(tmp_path / 'out')
    assert {name for name in found if found[name] == 'test'} == {'part0_0', 'part0_1'}
    assert list(found.values()).count('val') == 6
    assert prepare('--group', '^[^_]+', target='b') == 1 and '--resplit' in capsys.readouterr().err
    assert prepare('--group', '^[^_]+', '--resplit', target='b') == 0
    assert places(tmp_path / 'b')['part0_0'] == places(tmp_path / 'b')['part0_3']


def test_clean_images_follow_their_degraded_ones(source, tmp_path):
    pairs(source, range(12))
    shutil.copytree(source / 'images', source / 'clean')
    assert prepare() == 0
    for split in ('train', 'test'):
        assert (
            contents(tmp_path / 'out' / split / 'clean')
            == contents(tmp_path / 'out' / split / 'images')
            != {}
        )


def test_photos_of_one_name_all_arrive(source, tmp_path):
    for n, kind in enumerate(('crack', 'dent', 'more/dent')):
        pairs(source / kind, [n], 'x')
    assert prepare('--test', '0') == 0
    assert set(places(tmp_path / 'out')) == {'crack_x', 'dent_x', 'dent_x_2'}


@pytest.mark.parametrize('orientation, size, turns', [(6, (48, 64), 0), (6, (64, 48), -1), (3, (64, 48), 0)])
def test_outlines_follow_a_turned_photo(source, tmp_path, turned, orientation, size, turns):
    photo(0).save(source / 'a.jpg', **turned(orientation))
    outline(source / 'a.jpg', size=size)
    assert prepare('--test', '0') == 0
    image, mask = tmp_path / 'out/train/images/a.jpg', tmp_path / 'out/train/masks/a.png'
    y, x = np.mgrid[: size[1], : size[0]]
    expected = np.rot90((x >= 2) & (y >= 2) & (x + y <= 32), turns)
    assert image.read_bytes() == (source / 'a.jpg').read_bytes()
    assert np.array_equal(read_mask(mask, image), expected)
    assert np.array_equal(np.asarray(ImageOps.exif_transpose(Image.open(mask))) > 0, expected)


def write_coco(path, outlines, **more):
    """From each photo's name to its labels, each with a polygon or a box."""
    record = {'images': [], 'annotations': [], 'categories': [], **more}
    for name, objects in outlines.items():
        record['images'].append({'id': name, 'file_name': name, 'width': 64, 'height': 48})
        for label, numbers in objects:
            shape = {'bbox': numbers} if len(numbers) == 4 else {'segmentation': [numbers]}
            record['annotations'].append({'image_id': name, 'category_id': label, **shape})
        photo(len(record['images'])).save(path.with_name(name))
    path.write_text(json.dumps(record))


CORNER, SQUARE = [0, 0, 32, 0, 0, 12], [6, 4, 26, 4, 26, 16, 6, 16]


@pytest.mark.parametrize(
    'maker, options, frame',
    [('Label Studio', [], 'upright'), ('', [], 'stored'), ('', ['--frame', 'upright'], 'upright')],
)
def test_a_portrait_photo_whose_stored_size_is_stated(
    source, tmp_path, turned, capsys, maker, options, frame
):
    write_coco(source / 'result.json', {'a.jpg': [('dent', CORNER)]}, info={'contributor': maker})
    photo(0).save(source / 'a.jpg', **turned(6))
    assert prepare('--test', '0', *options) == 0
    height, width = (64, 48) if frame == 'upright' else (48, 64)
    y, x = np.mgrid[:height, :width] + 0.5
    expected = np.rot90(2 * x / width + 4 * y / height < 1, 0 if frame == 'upright' else -1)
    assert (read_mask(tmp_path / 'out/train/masks/a.png') != expected).sum() < 8
    assert options or re.search(f'drawn on the {frame} photo.*a.jpg', capsys.readouterr().err)


def test_a_mask_of_a_photo_that_is_upside_down_is_named_and_can_be_turned(source, tmp_path, turned, capsys):
    photo(0).save(source / 'a.jpg', **turned(3))
    Image.fromarray(MASK).save(source / 'a_mask.png')
    assert prepare('--test', '0') == 0 and re.search('a.jpg.*--frame stored', capsys.readouterr().err)
    assert prepare('--test', '0', '--frame', 'stored', target='b') == 0
    assert np.array_equal(read_mask(tmp_path / 'out/train/masks/a.png'), MASK)
    assert np.array_equal(read_mask(tmp_path / 'b/train/masks/a.png'), MASK[::-1, ::-1])


def test_every_mask_that_ends_empty_is_named(source, tmp_path, capsys):
    outlines = {f'dent{n}.jpg': [('dent', CORNER)] for n in range(5)}
    outlines |= {
        'a.jpg': [('crack', CORNER)],
        'outside.jpg': [('crack', [70, 0, 90, 0, 80, 9])],
        'blank.jpg': [],
    }
    write_coco(source / 'x.json', outlines)
    assert prepare('--test', '0', '--classes', 'crack') == 0 and 'notices.txt' in capsys.readouterr().err
    listed = re.findall(r'\w+\.jpg', (tmp_path / 'out/notices.txt').read_text())
    assert sorted(listed) == sorted(set(outlines) - {'a.jpg'})
    assert main(['check-data', 'out']) == 0
    assert prepare('--test', '0', '--drop-empty', target='b') == 0
    assert set(places(tmp_path / 'b')) == {name[:-4] for name in outlines} - {'blank'}


@pytest.mark.parametrize(
    'options, kept',
    [
        ([], {'a', 'square'}),
        (['--no-fill-boxes'], {'a'}),
        (['--fill-boxes'], {'a', 'square', 'box', 'frame'}),
    ],
)
def test_rectangles_are_outlines_only_among_outlines(source, tmp_path, capsys, options, kept):
    objects = {
        'a': ('dent', CORNER),
        'square': ('dent', SQUARE),
        'box': ('dent', [6, 4, 20, 12]),
        'frame': ('part', SQUARE),
    }
    write_coco(source / 'x.json', {f'{name}.jpg': [one] for name, one in objects.items()})
    assert prepare('--test', '0', *options) == 0 and set(places(tmp_path / 'out')) == kept
    notices = capsys.readouterr().err
    assert all(f'{name}.jpg' in notices for name in objects.keys() - kept)
    assert options or re.search('square.jpg.*--no-fill-boxes', notices)
    for name in kept - {'a'}:
        assert np.array_equal(read_mask(tmp_path / f'out/train/masks/{name}.png'), MASK)


@pytest.mark.parametrize('size, status', [('.4 .45', 0), ('.4 .3', 1)])
def test_lines_that_could_be_keypoints_are_named(source, capsys, size, status):
    photo(0).save(source / 'a.jpg')
    (source / 'a.txt').write_text(f'0 .5 .5 {size} .4 .4 .6 .6 .45 .6\n' * 10)
    assert prepare('--test', '0') == status and re.search('a.txt.*kpt_shape', capsys.readouterr().err)
    (source / 'data.yaml').write_text('names: [a]\ntask: segment')
    assert prepare('--test', '0', target='b') == 0 and 'kpt_shape' not in capsys.readouterr().err


def test_predicted_outlines_are_labels_only_in_the_folder_that_is_named(source, tmp_path):
    pairs(source, range(2), '{n}')
    results, outline = (
        source / 'results/objects.json',
        {'image_id': 0, 'category_id': 1, 'segmentation': [CORNER]},
    )
    record = {'images': [{'id': 0, 'file_name': '0.png'}], 'annotations': [outline], 'categories': []}
    with guard(results.parent, [results]), atomic_path(results) as partial:
        partial.write_text(json.dumps(record))
    assert prepare('--test', '0') == 0 and np.array_equal(read_mask(tmp_path / 'out/train/masks/0.png'), MASK)
    assert prepare('--test', '0', '--masks', 'results', '--images', 'images', target='b') == 0
    assert set(places(tmp_path / 'b')) == {'0'} and read_mask(tmp_path / 'b/train/masks/0.png')[0, 0]


def test_every_picture_is_used_or_named(source, tmp_path, capsys):
    for n, name in enumerate(('a.jpg', 'good.jpg')):
        photo(n).save(source / name)
    outline(source / 'a.jpg')
    outline(source / 'gone.jpg')
    (source / 'scan.dcm').touch()
    (source / 'via.json').write_text('{}')
    Image.fromarray(MASK).save(source / 'old.png')
    assert prepare('--test', '0') == 0 and set(places(tmp_path / 'out')) == {'a'}
    notices = capsys.readouterr().err
    assert all(name in notices for name in ('good.jpg', 'gone.jpg', 'scan.dcm', 'via.json', 'old.png'))
    assert prepare('--test', '0', '--keep-unlabelled', target='b') == 0
    assert not read_mask(tmp_path / 'b/train/masks/good.png').any()


def test_an_object_with_only_a_box_is_not_taught_as_background(source, tmp_path, capsys):
    for n, row in enumerate(('0 .1 .1 .9 .1 .1 .9', '0 .5 .5 .2 .2')):
        photo(n).save(source / f'{n}.jpg')
        (source / f'{n}.txt').write_text(row)
    assert prepare('--test', '0') == 0
    assert set(places(tmp_path / 'out')) == {'0'} and '1.jpg' in capsys.readouterr().err


@pytest.mark.parametrize(
    'options, cause',
    [
        (['--classes', 'dent'], "the labels are '255', 'background'"),
        (['--group', 'part'], 'too few unrelated images'),
        (['--group', 'patient'], 'finds nothing in'),
        (['--group', '('], 'not a regular expression'),
        (['--test', '20'], 'shares'),
        (['--images', 'absent'], 'there is no absent'),
    ],
)
def test_a_refusal_leaves_nothing(source, tmp_path, capsys, options, cause):
    pairs(source, range(8))
    assert prepare(*options) == 1
    assert cause in capsys.readouterr().err and not (tmp_path / 'out').exists()


def test_a_damaged_photo_leaves_nothing(source, tmp_path, capsys):
    pairs(source, range(8))
    path = source / 'images/part1_7.png'
    path.write_bytes(path.read_bytes()[:500])
    assert prepare() == 1
    assert 'part1_7.png' in capsys.readouterr().err and not (tmp_path / 'out').exists()


@pytest.mark.parametrize('target', ['source', 'source/new', 'link/new', '.', 'notes', 'notes/a.txt'])
def test_the_target_is_guarded(source, tmp_path, target):
    pairs(source, range(8))
    (tmp_path / 'link').symlink_to(source)
    (tmp_path / 'notes').mkdir()
    (tmp_path / 'notes/a.txt').write_text('mine')
    before = sorted(tmp_path.rglob('*'))
    assert prepare(target=target) == 1 and sorted(tmp_path.rglob('*')) == before


def test_annotations_are_sent_to_prepare_and_its_result_passes_the_checks(source, capsys):
    for n in range(8):
        photo(n).save(source / f'{n}.jpg')
        outline(source / f'{n}.jpg')
    assert main(['check-data', 'source']) == 1 and 'mmcos prepare source' in ''.join(capsys.readouterr())
    assert prepare() == 0 and main(['check-data', 'out']) == 0


def test_no_real_tile_is_in_two_splits(real_data, tmp_path):
    assert main(['prepare', str(real_data / 'tiles'), str(tmp_path), '--group', '^[^_]+', '--resplit']) == 0
    found = places(tmp_path)
    tiles = {(name.split('_')[0], split) for name, split in found.items()}
    assert len(found) == 748 and len(tiles) == len(dict(tiles))


def test_an_inverted_mask_is_named(source, capsys):
    pairs(source, range(4), '{n}')
    Image.fromarray(~MASK).save(source / 'masks/2.png')
    assert prepare('--test', '0') == 0
    assert re.search(r'inverted.* 1 in all: source.masks.2\.png', capsys.readouterr().err)
