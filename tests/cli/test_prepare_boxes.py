"""`prepare --from-boxes` and `--empty`. In SAM's place, what is bright in a box is its object."""

import json

import numpy as np
import pytest
from PIL import Image

from mmcos.cli import main
from mmcos.fetching import SAM
from mmcos.folders.provenance import Provenance, provenance_of
from mmcos.imaging.masks import read_mask
from mmcos.imaging.writing import write_photo

Y, X = np.mgrid[:48, :64] + 0.5
ONE, TWO, UNBOXED = (np.hypot(X - x, Y - y) < 8 for x, y in ((12, 10), (40, 30), (52, 9)))
BOXES = [(4, 2, 16, 16), (32, 22, 16, 16)]


class Bright:
    encoded = 0

    def __init__(self, device):
        Bright.encoded = 0

    def encode(self, photo):
        Bright.encoded += 1
        return photo[..., 0] > 200

    def outline(self, bright, box):
        y, x = np.indices(bright.shape) + 0.5
        return bright & (x > box[0]) & (y > box[1]) & (x < box[2]) & (y < box[3])


def photo(path, orientation=1):
    pixels = np.random.default_rng(list(path.name.encode())).integers(0, 150, (48, 64, 3), np.uint8)
    pixels[ONE | TWO | UNBOXED] = 255
    write_photo(path, pixels, orientation)


def coco(boxes, size=(48, 64), **more):
    return json.dumps(
        dict(
            images=[
                dict(id=n, file_name=f'{s}.png', height=size[0], width=size[1]) for n, s in enumerate('ab')
            ],
            categories=[dict(id=1, name='crab')],
            annotations=[dict(image_id=0, category_id=1, bbox=box) for box in boxes]
            + [dict(image_id=1, category_id=1, **more)] * bool(more),
        )
    )


def voc(boxes):
    sides = '<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>'.format
    objects = (
        f'<object><name>crab</name><bndbox>{sides(x + 1, y + 1, x + w, y + h)}</bndbox></object>'
        for x, y, w, h in boxes
    )
    size = '<size><width>64</width><height>48</height></size>'
    return f'<annotation><filename>old.png</filename>{size}{"".join(objects)}</annotation>'


YOLO = '\n'.join(f'0 {(x + w / 2) / 64} {(y + h / 2) / 48} {w / 64} {h / 48}' for x, y, w, h in BOXES)


@pytest.fixture
def prepare(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr('mmcos.nn.sam.BoxOutliner', Bright)
    for name in 'ab':
        photo(tmp_path / f'source/images/{name}.png')

    def run(files, *options):
        for name, text in files.items():
            (tmp_path / 'source' / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / 'source' / name).write_text(text)
        if main(['prepare', 'source', 'out', *options]):
            return None
        paths = {path.stem: path for path in tmp_path.glob('out/*/images/*')}
        run.splits = {name: path.parts[-3] for name, path in paths.items()}
        run.known = {path.stem: known for path, known in provenance_of(paths.values()).items()}
        return {name: read_mask(path.parents[1] / f'masks/{name}.png', path) for name, path in paths.items()}

    return run


@pytest.mark.parametrize(
    'files',
    [
        {'x.json': coco(BOXES)},
        {'labels/a.txt': YOLO, 'labels/b.txt': ''},
        {'Annotations/a.xml': voc(BOXES), 'Annotations/b.xml': voc([])},
    ],
)
def test_boxes_are_outlined_and_marked(prepare, files, capsys):
    assert prepare(files) is None and '--from-boxes' in capsys.readouterr().err
    masks = prepare(files, '--from-boxes', '--checked')
    assert np.array_equal(masks['a'], ONE | TWO) and not masks['b'].any() and Bright.encoded == 1
    assert prepare.known['a'] == Provenance(SAM, checked=False) and prepare.splits['a'] == 'train'


def test_voc_lists_give_the_split_and_its_boxes_can_be_filled(prepare):
    files = {f'Annotations/{name}.xml': voc(BOXES[:1]) for name in 'ab'} | {'ImageSets/Main/test.txt': 'b\n'}
    masks = prepare(files, '--fill-boxes')
    assert np.array_equal(masks['b'], (X > 4) & (X < 20) & (Y > 2) & (Y < 18))
    assert prepare.splits == dict(a='train', b='test') and not prepare.known


def test_outlines_that_people_drew_stay_theirs(prepare):
    masks = prepare({'x.json': coco(BOXES, segmentation=[[0, 0, 30, 0, 0, 30]])}, '--from-boxes')
    assert masks['b'][0, 0] and set(prepare.known) == {'a'}


def test_boxes_on_the_stored_frame_of_a_turned_photo(prepare, tmp_path):
    photo(tmp_path / 'source/images/a.png', 6)
    photo(tmp_path / 'source/images/b.png', 6)
    masks = prepare({'x.json': coco([(2, 44, 16, 16)], (64, 48))}, '--from-boxes')
    assert np.array_equal(masks['a'], ONE)


def test_a_box_with_nothing_found_is_filled_and_named(prepare, capsys):
    masks = prepare({'x.json': coco([BOXES[0], (2, 40, 3, 3)])}, '--from-boxes')
    assert masks['a'].sum() == ONE.sum() + 9 and 'found nothing, 1 in all' in capsys.readouterr().err


def test_keypoints_are_refused_until_the_export_says_what_they_are(prepare, capsys):
    files = {f'labels/{name}.txt': '0 .625 .625 .25 .3334 .6 .6 .7 .65\n' * 2 for name in 'ab'}
    assert prepare(files, '--from-boxes') is None and 'kpt_shape' in capsys.readouterr().err
    masks = prepare({'data.yaml': 'names: [crab]\nkpt_shape: [2, 2]'}, '--from-boxes')
    assert np.array_equal(masks['a'], TWO)


@pytest.mark.parametrize('folder', ['source/nothing', 'elsewhere'])
def test_empty_photos_are_added_once(prepare, tmp_path, folder, capsys):
    for name in ('a', 'c', 'night/d'):
        photo(tmp_path / folder / f'{name}.png')
    Image.new('L', (64, 48)).save(tmp_path / folder / 'c_mask.png')
    masks = prepare({'labels/a.txt': YOLO}, '--fill-boxes', '--empty', folder, '--drop-empty', '--test', '0')
    assert {name: mask.any() for name, mask in masks.items()} == {
        'source_a': True,
        f'{folder.split("/")[-1]}_a': False,
        'c': False,
        'd': False,
    }
    assert 'no label, 1 in all' in capsys.readouterr().err


def test_a_labelled_photo_cannot_be_called_empty(prepare, capsys):
    assert prepare({'labels/a.txt': YOLO}, '--fill-boxes', '--empty', 'images') is None
    assert 'labelled object: source/images/a.png' in capsys.readouterr().err
