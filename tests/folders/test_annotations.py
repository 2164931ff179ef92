import base64
import io
import itertools
import json

import numpy as np
import pytest
from PIL import Image

from mmcos.errors import MmcosError
from mmcos.folders.annotations import annotation_format
from mmcos.folders.annotations.dividing import divide
from mmcos.folders.annotations.groups import join_groups
from mmcos.folders.annotations.reading import read_labels

Y, X = np.mgrid[:48, :64] + 0.5
TRIANGLE, TRIANGLE_MASK = [[4, 4], [44, 4], [4, 44]], (X > 4) & (Y > 4) & (X + Y < 48)
WITH_OUTLINE = (X > 4) & (Y > 4) & (X + Y <= 49)  # labelme paints the edge too
BOX_MASK = (X > 48) & (X < 60) & (Y > 20) & (Y < 44)
LABELS = (TRIANGLE_MASK + 2 * BOX_MASK).astype(np.uint8)
PHOTO = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)
COLOURS = np.array([(0, 0, 0), (128, 0, 0), (0, 128, 0)], np.uint8)


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, np.ndarray | Image.Image):
            (Image.fromarray(content) if isinstance(content, np.ndarray) else content).save(root / name)
        else:
            (root / name).write_text(content if isinstance(content, str) else json.dumps(content))


@pytest.fixture
def read(tmp_path):
    def run(files, classes=None, **places):
        root = tmp_path / 'source'
        write(root, files)
        images, labels = (root / places[key] if key in places else None for key in ('images', 'labels'))
        found = read_labels(root, images, labels, bool(classes), tmp_path / 'scratch')
        run.found, run.splits = found, {item.image.stem: item.split for item in found.items}
        return {item.image.stem: item.mask(found.choose(classes)) for item in found.items}

    return run


def close(mask, truth, least=0.92):
    return (mask & truth).sum() / (mask | truth).sum() > least


def encoded(pixels):
    data = io.BytesIO()
    Image.fromarray(pixels).save(data, 'PNG')
    return base64.b64encode(data.getvalue()).decode()


def drawn(kind='polygon', points=TRIANGLE, label='crack', **more):
    return {'label': label, 'points': points, 'shape_type': kind, **more}


def labelme(*shapes, path='a.jpg', **more):
    return {
        'shapes': shapes,
        'imagePath': path,
        'imageData': None,
        'imageHeight': 48,
        'imageWidth': 64,
        **more,
    }


def coco(**segmentations):
    """Image `a` has the given objects, and `b` has none."""
    return {
        'images': [{'id': n, 'file_name': f'{s}.jpg', 'height': 48, 'width': 64} for n, s in enumerate('ab')],
        'categories': [{'id': n, 'name': name} for n, name in enumerate(segmentations)],
        'annotations': [
            {'id': n, 'image_id': 0, 'category_id': n, 'bbox': [4, 4, 40, 40], 'segmentation': outline}
            for n, outline in enumerate(segmentations.values())
        ],
    }


def indexed(labels):
    image = Image.fromarray(labels)
    image.putpalette([*COLOURS.ravel().tolist(), *[9] * 3 * 252, 224, 224, 192])
    return image


POLYGON = [np.ravel(TRIANGLE).tolist()]
RUNS = {'size': [48, 64], 'counts': [len(list(run)) for _, run in itertools.groupby(BOX_MASK.T.ravel())]}
ROW = '0 ' + ' '.join(map(str, (np.array(TRIANGLE) / (64, 48)).ravel()))


@pytest.mark.parametrize(
    'shape, truth',
    [
        (drawn(None), WITH_OUTLINE),
        (drawn('rectangle', [[59, 43], [48, 20]]), BOX_MASK),
        (drawn('oriented_rectangle', [[48, 20], [59, 20], [59, 43], [48, 43]]), BOX_MASK),
        (drawn('circle', [[30, 24], [42, 40]]), np.hypot(X - 30.5, Y - 24.5) < 20.5),
        (drawn('linestrip', [[10, 20], [30, 20], [50, 20]]), (abs(X - 30.5) < 21) & (abs(Y - 21) < 5)),
        (drawn('point', [[30, 24]]), np.hypot(X - 30.5, Y - 24.5) < 5.5),
        (drawn('mask', [[4, 2], [63, 47]], mask=encoded(TRIANGLE_MASK[2:, 4:].astype('u1'))), TRIANGLE_MASK),
    ],
)
def test_labelme_shapes(read, shape, truth):
    masks = read({'a.jpg': PHOTO, 'a.json': labelme(shape, drawn(label='other'))}, ['crack'])
    assert close(masks['a'], truth)


def test_labelme_finds_its_images(read):
    masks = read(
        {
            'photos/windows.jpg': PHOTO,
            'notes/windows.json': labelme(drawn(), path='..\\photos\\windows.jpg'),
            'photos/moved.jpg': PHOTO,
            'notes/1.json': labelme(drawn(), path='C:\\Users\\me\\moved.jpg'),
            'photos/renamed.jpg': PHOTO,
            'photos/renamed.json': labelme(drawn(), path='windows.jpg'),
            'notes/inside.json': labelme(drawn(), imageData=encoded(PHOTO)),
            'notes/lost.json': labelme(drawn()),
            'photos/unlabelled.jpg': PHOTO,
        }
    )
    assert set(masks) == {'windows', 'moved', 'renamed', 'inside'} and len(read.found.absent) == 1
    assert [item.image.name for item in read.found.unlabelled] == ['unlabelled.jpg']


def test_a_labelme_path_that_names_no_picture_yields_to_the_photo_beside_it(read):
    read({'a.jpg': PHOTO, 'a.json': labelme(drawn(), path='a.json', imageData=encoded(PHOTO))})
    assert [item.image.name for item in read.found.items] == ['a.jpg'] and not read.found.unlabelled


def test_a_labelme_background_shape_cuts_a_hole(read):
    hole = drawn('rectangle', [[0, 0], [63, 19]], '_background_')
    assert close(read({'a.jpg': PHOTO, 'a.json': labelme(drawn(), hole)})['a'], WITH_OUTLINE & (Y > 20), 0.99)


@pytest.mark.parametrize(
    'record, folder, prefix, split',
    [
        ('annotations/instances_Validation.json', 'images/Validation', '', 'val'),  # CVAT
        ('test/_annotations.coco.json', 'test', '', 'test'),  # Roboflow
        ('result.json', 'images', '../../media/upload/1/0f3a9c2e-', None),  # Label Studio
    ],
)
def test_coco_exports(read, record, folder, prefix, split):
    content = coco(crack=POLYGON, dent=RUNS)
    for image in content['images']:
        image['file_name'] = prefix + image['file_name']
    files = {record: content, f'{folder}/a.jpg': PHOTO, f'{folder}/b.jpg': PHOTO}
    masks = read(files)
    assert close(masks['a'], LABELS > 0) and not masks['b'].any() and read.splits['a'] == split
    assert np.array_equal(read(files, ['dent'])['a'], BOX_MASK)


def test_the_other_tasks_of_a_coco_folder_are_skipped(read):
    panoptic = {**coco(), 'annotations': [{'image_id': 0, 'file_name': 'a.png', 'segments_info': []}]}
    files = {
        'annotations/instances_val.json': coco(crack=RUNS),
        'annotations/panoptic_val.json': panoptic,
        'annotations/person_keypoints_val.json': coco(person=POLYGON),
        'annotations/stuff_val.json': coco(sky=POLYGON),
        'images/val/a.jpg': PHOTO,
    }
    assert np.array_equal(read(files)['a'], BOX_MASK)
    assert close(read(files, labels='annotations/stuff_val.json')['a'], TRIANGLE_MASK)


def test_compressed_run_lengths(read):
    from pycocotools.mask import encode

    runs = {'size': [48, 64], 'counts': encode(np.asfortranarray(LABELS > 0))['counts'].decode()}
    assert np.array_equal(read({'x.json': coco(crack=runs), 'a.jpg': PHOTO})['a'], LABELS > 0)


def test_splits_may_reuse_a_name(read):
    files = {f'images/{split}2017/a.jpg': PHOTO for split in ('train', 'val')}
    read({**files, 'train.json': coco(crack=POLYGON), 'val.json': coco(crack=RUNS)})
    assert [(i.image.parent.name, i.origin.stem) for i in read.found.items] == [
        ('train2017', 'train'),
        ('val2017', 'val'),
    ]


@pytest.mark.parametrize('names', ['names: [no, dent]', 'names:\n  0: no\n  1: dent'])
@pytest.mark.parametrize('place', ['{kind}/{part}', '{part}/{kind}'])
def test_yolo(read, names, place):
    def at(kind, part):
        return place.format(kind=kind, part=part)

    files = {
        'data.yaml': f'train: ../{at("images", "one")}\nval: /home/me/set/{at("images", "two")}\n{names}',
        **{f'{at("images", part)}/{name}.jpg': PHOTO for name, part in zip('abc', ('one', 'one', 'two'))},
        f'{at("labels", "one")}/a.txt': f'{ROW}\r\n1 .8 .5 .9 .5 .9 .9\n\n',
        f'{at("labels", "two")}/c.txt': '',
        'figure.jpg': PHOTO,
    }
    masks = read(files, ['no'])
    assert close(masks['a'], TRIANGLE_MASK) and not masks['b'].any() and not masks['c'].any()
    assert read.splits == {'a': 'train', 'b': 'train', 'c': 'val'}


VOID = np.where(Y > 46, 255, LABELS).astype(np.uint8)
LABELMAP = '# label:color_rgb:parts:actions\nbackground:0,0,0::\ncrack:128,0,0::\ndent:0,128,0::\n'
VOC, VOC_MASK = {'JPEGImages/a.jpg': PHOTO, 'SegmentationObject/a.png': LABELS}, 'SegmentationClass/a.png'


@pytest.mark.parametrize(
    'files, dent',
    [
        ({**VOC, VOC_MASK: COLOURS[LABELS], 'labelmap.txt': LABELMAP}, 'dent'),
        ({**VOC, VOC_MASK: indexed(VOID), 'class_names.txt': '_background_\ncrack\ndent'}, 'dent'),
        ({**VOC, VOC_MASK: indexed(VOID)}, '2'),
        ({**VOC, VOC_MASK: VOID}, '2'),
        ({'images/a.jpg': PHOTO, 'masks/a.png': COLOURS[LABELS]}, '0,128,0'),
        (
            {'a.jpg': PHOTO, 'a_mask.png': LABELS, '_classes.csv': 'Pixel Value, Class\n0, bg\n1, a\n2, b'},
            'b',
        ),
    ],
)
def test_class_masks(read, files, dent):
    assert np.array_equal(read(files)['a'], LABELS > 0)
    assert np.array_equal(read(files, [dent])['a'], BOX_MASK)


def test_voc_masks_may_lie_beside_a_folder_of_arrays(read):
    files = {
        'JPEGImages/a.jpg': PHOTO,
        'SegmentationClass/a.npy': '',
        'SegmentationClassPNG/a.png': indexed(LABELS),
        'SegmentationClassVisualization/a.jpg': PHOTO,
        'SegmentationObjectPNG/a.png': indexed(LABELS),
        'class_names.txt': '_background_\ncrack\ndent',
    }
    assert np.array_equal(read(files, ['dent'])['a'], BOX_MASK) and not read.found.unlabelled


def test_255_alone_is_an_object_and_voc_lists_its_splits(read):
    masks = read(
        {**VOC, VOC_MASK: BOX_MASK * np.uint8(255), 'ImageSets/Segmentation/val.txt': 'a\n'}, ['255']
    )
    assert np.array_equal(masks['a'], BOX_MASK) and read.splits == {'a': 'val'}


def test_several_masks_are_joined_and_outrank_boxes(read):
    files = {'a.png': PHOTO, 'a_mask.png': TRIANGLE_MASK, 'a_mask_1.png': BOX_MASK, 'a.txt': '0 .5 .5 .2 .2'}
    assert np.array_equal(read(files)['a'], LABELS > 0)


def test_named_folders_settle_a_doubt(read):
    files = {'images/a.jpg': PHOTO, 'first/a.png': TRIANGLE_MASK, 'second/a.png': BOX_MASK}
    with pytest.raises(MmcosError, match='first.*second'):
        read(files)
    assert np.array_equal(read(files, images='images', labels='second')['a'], BOX_MASK)


@pytest.mark.parametrize(
    'files, cause',
    [
        ({'x.json': coco(crack=[])}, 'only boxes'),
        ({'x.json': coco(crack=[[4, 4, 9, 4, 9, 9, 4, 9]])}, 'only boxes'),
        ({'a.txt': '0 0.5 0.5 0.2 0.2'}, 'only boxes'),
        ({'a.json': labelme(drawn('rectangle', [[1, 1], [9, 9]]))}, 'only boxes'),
        ({'a.xml': '<annotation><object><bndbox></bndbox></object></annotation>'}, 'only boxes'),
        ({'x.xml': '<annotations><image id="0"/></annotations>'}, 'export it as COCO'),
        ({'x.json': coco(crack=POLYGON), 'y.json': coco(crack=RUNS)}, 'more than once'),
        (
            {'x.json': {**coco(crack=POLYGON), 'images': [{'id': n, 'file_name': 'a.jpg'} for n in (0, 1)]}},
            r'more than once in \S*x.json; keep one',
        ),
        ({'x.json': coco()}, 'Brush labels to COCO'),
        ({'task-1.png': BOX_MASK}, 'no mask has the name of an image.*outright.$'),
        ({'x.json': coco(crack={**RUNS, 'counts': [5, 10**6]})}, 'do not add up'),
        ({'x.json': json.dumps(coco(crack=POLYGON))[:-9]}, 'x.json cannot be read'),
        ({'a.json': '{"shapes": [', 'b.json': labelme(drawn())}, 'a.json cannot be read'),
        ({'a.json': labelme(drawn('cuboid'))}, 'unknown type'),
        ({'a.json': labelme(drawn(), imageWidth=640)}, 'a.json is 640 x 48, but .*a.jpg is 64 x 48'),
        ({'a.txt': '0 4 4 44 4 4 44'}, 'shares of the width'),
        ({'a_mask.png': LABELS}, '--classes'),
        ({'a_mask.png': COLOURS[LABELS] // 2, 'labelmap.txt': LABELMAP}, 'does not name'),
    ],
)
def test_refusals_name_the_cause(read, files, cause):
    with pytest.raises(MmcosError, match=cause):
        read({'a.jpg': PHOTO, **files})


@pytest.mark.parametrize(
    'files, name',
    [
        ({'a.json': labelme()}, 'labelme'),
        ({'annotations/x.json': coco()}, 'COCO'),
        ({'labels/a.txt': ROW}, 'YOLO'),
        ({'a.json': {'images': 3}, 'notes.txt': '1 2 3', 'a.png': LABELS}, None),
    ],
)
def test_the_format_is_told(tmp_path, files, name):
    write(tmp_path, files)
    assert annotation_format(tmp_path) == name


def test_groups_join_through_each_other():
    first, second, third, fourth = join_groups('aabc', 'xyyz')
    assert first == second == third != fourth


@pytest.mark.parametrize('seed', range(3))
def test_each_split_gets_its_share_of_both_kinds(seed):
    groups = np.random.default_rng(seed).integers(0, 80, 400)
    empty, shares = groups % 4 == 0, {'train': 0.7, 'val': 0.1, 'test': 0.2}
    splits = np.array(divide(groups.tolist(), empty.tolist(), shares, seed))
    assert len(set(zip(groups, splits))) == len(set(groups))
    for (split, share), kind in itertools.product(shares.items(), (empty, ~empty)):
        assert (splits[kind] == split).mean() == pytest.approx(share, abs=0.02)
