import base64
import io
import itertools
import json

import cv2
import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_masks

from mmcos.errors import MmcosError
from mmcos.folders.annotations import annotation_format
from mmcos.folders.annotations.assumptions import DrawSettings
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
        elif isinstance(content, bytes):
            (root / name).write_bytes(content)
        else:
            (root / name).write_text(content if isinstance(content, str) else json.dumps(content))


@pytest.fixture
def read(tmp_path):
    def run(files, classes=None, drawing=None, **places):
        root = tmp_path / 'source'
        write(root, files)
        images, labels = (root / places[key] if key in places else None for key in ('images', 'labels'))
        found = read_labels(root, images, labels, bool(classes), tmp_path / 'scratch', drawing)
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


def cvat(*shapes, name='a.jpg', subset=None):
    more = f' subset="{subset}"' if subset else ''
    image = f'<image id="0" name="{name}" width="64" height="48"{more}>{"".join(shapes)}</image>'
    return f'<?xml version="1.0" encoding="utf-8"?>\n<annotations><version>1.1</version>{image}</annotations>'


def coco_of(*outlines, names=('a.jpg',), **more):
    """Each image has all the outlines."""
    return {
        'images': [{'id': n, 'file_name': name, 'height': 48, 'width': 64} for n, name in enumerate(names)],
        'categories': [{'id': 1, 'name': 'crack'}],
        'annotations': [
            {'image_id': n, 'category_id': 1, 'segmentation': outline}
            for n in range(len(names))
            for outline in outlines
        ],
        **more,
    }


def indexed(labels):
    image = Image.fromarray(labels)
    image.putpalette([*COLOURS.ravel().tolist(), *[9] * 3 * 252, 224, 224, 192])
    return image


POLYGON = [np.ravel(TRIANGLE).tolist()]
RUNS = {'size': [48, 64], 'counts': [len(list(run)) for _, run in itertools.groupby(BOX_MASK.T.ravel())]}
TURNED_BOX = '0 .3 .1 .7 .3 .6 .66 .2 .46'
CVAT_POLYGON = '<polygon label="crack" points="4.00,4.00;44.00,4.00;4.00,44.00" z_order="0"/>'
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


def blobs(seed, least_points=1):
    """Specks, strokes and hairlines, with their holes filled."""
    noise = cv2.GaussianBlur(np.random.default_rng(seed).random((48, 64)), (0, 0), 1 + seed % 3)
    mask = (noise > np.quantile(noise, 0.8)).astype(np.uint8)
    mask[:3], mask[0, 5], mask[0, 9:30] = 0, 1, 1
    cv2.polylines(mask, [np.array([[2, 45], [20, 38], [61, 44]])], False, 1)
    contours = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    contours = [contour[:, 0] for contour in contours if len(contour) >= least_points]
    return cv2.fillPoly(np.zeros_like(mask), contours, 1) > 0, contours


@pytest.mark.parametrize('mask', [blobs(0)[0], blobs(1)[0], ~BOX_MASK, BOX_MASK, X < 0, X > 0])
def test_compressed_run_lengths(read, mask):
    runs = {'size': [48, 64], 'counts': coco_masks.encode(np.asfortranarray(mask))['counts'].decode()}
    assert np.array_equal(read({'x.json': coco(crack=runs), 'a.jpg': PHOTO})['a'], mask)


@pytest.mark.parametrize('seed', range(5))
def test_polygons_are_drawn_as_pycocotools_draws_them_on_the_whole_photo(read, seed):
    rng = np.random.default_rng(seed)
    polygons = [(rng.uniform(-12, 12, (5, 2)) + rng.uniform(5, (59, 43))).ravel().tolist() for _ in range(8)]
    truth = coco_masks.decode(coco_masks.merge(coco_masks.frPyObjects(polygons, 48, 64)))
    assert np.array_equal(read({'x.json': coco_of(*([p] for p in polygons)), 'a.jpg': PHOTO})['a'], truth)


@pytest.mark.parametrize('seed', range(3))
@pytest.mark.parametrize('name', ['x.json', 'a.txt'])
def test_outlines_that_were_traced_from_a_mask_give_that_mask(read, name, seed):
    mask, contours = blobs(seed, 3 if name == 'a.txt' else 1)
    rows = ['0 ' + ' '.join(f'{n:.6f}' for n in (contour / (64, 48)).ravel()) for contour in contours]
    content = '\n'.join(rows) if name == 'a.txt' else coco_of(*([c.ravel().tolist()] for c in contours))
    files = {name: content, 'a.jpg': PHOTO}
    assert np.array_equal(read(files)['a'], mask)
    assert {shape.kind for shape in read.found.items[0].shapes} == {'area'}
    assert read(files, drawing=DrawSettings(traced=False))['a'].sum() < 0.9 * mask.sum()


def test_predicted_outlines_are_read_back_after_one_was_corrected(read):
    stairs, corrected = (
        [2, 2, 9, 2, 9, 5, 5, 5, 5, 9, 2, 9],
        [22, 2, 29, 2, 29, 5, 26, 5, 25, 6, 25, 9, 22, 9],
    )
    mask = read({'objects.json': coco_of([stairs], [corrected]), 'a.jpg': PHOTO})['a']
    assert mask[:, :20].sum() == 7 * 3 + 3 * 4


def test_a_polygon_with_no_area_is_a_hairline(read):
    mask = read({'x.json': coco(crack=[[5.2, 9.2, 30.2, 9.2, 20.2, 9.2]]), 'a.jpg': PHOTO})['a']
    assert np.array_equal(mask, (Y == 9.5) & (X > 5) & (X < 31))


def turned_ellipse(degrees):
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.hypot(((X - 30) * cos + (Y - 24) * sin) / 22, ((Y - 24) * cos - (X - 30) * sin) / 8) < 1


@pytest.mark.parametrize(
    'shapes, truth',
    [
        (CVAT_POLYGON + '<tag label="checked"/>', TRIANGLE_MASK),
        (
            '<polyline label="a" points="10.5,20.5;30.5,20.5;50.5,20.5"/>',
            (abs(X - 30.5) < 21) & (abs(Y - 20.5) < 2),
        ),
        (
            '<points label="a" points="30.5,24.5;9.5,9.5"/>',
            np.minimum(np.hypot(X - 30.5, Y - 24.5), np.hypot(X - 9.5, Y - 9.5)) < 1.2,
        ),
        ('<ellipse label="a" cx="30" cy="24" rx="22" ry="8" rotation="30"/>', turned_ellipse(30)),
        (
            '<mask label="a" rle="4, 2, 1, 1, 1" left="7" top="5" width="3" height="3"/>',
            np.pad([[0, 0, 0], [0, 1, 1], [0, 1, 0]], ((5, 40), (7, 54))) > 0,
        ),
        (
            '<box label="background" xtl="0" ytl="0" xbr="64" ybr="20" z_order="1"/>' + CVAT_POLYGON,
            TRIANGLE_MASK & (Y > 20),
        ),
    ],
)
def test_cvat_shapes(read, shapes, truth):
    files = {'annotations.xml': cvat(shapes), 'images/a.jpg': PHOTO, 'instances.json': coco()}
    assert close(read(files, drawing=DrawSettings(line_width=3))['a'], truth)


def brush(mask):
    """Label Studio's bits: a header, and then each row as one listed pixel and runs of repeated values."""
    bits = f'{mask.size * 4:032b}{7:05b}' + ''.join(f'{size - 1:04b}' for size in (3, 4, 8, 16))
    for first, *others in mask * 255:
        bits += f'000{3:03b}' + ''.join(f'{value:08b}' for value in (9, 9, 9, first))
        for value, run in itertools.groupby(others):
            bits += f'111{4 * len(list(run)) - 1:016b}{value:08b}'
    return np.packbits(list(map(int, bits))).tolist()


def task(*values, name='a.jpg', **more):
    region = {'id': 'r', 'from_name': 'tool', 'to_name': 'image', 'original_width': 64, 'original_height': 48}
    results = [{**region, 'type': 'any', 'value': value} for value in values]
    remark = {'from_name': 'quality', 'type': 'choices', 'value': {'choices': ['sharp']}}
    return {
        'data': {'photo': f'/data/upload/1/0f3a9c2e-{name}'},
        'annotations': [{'result': [*results, remark], **more}],
    }


RING = abs(np.hypot(X - 14, Y - 24) - 15) < 2
PERCENT = np.array([100 / 64, 100 / 48])


@pytest.mark.parametrize(
    'values, truth, least',
    [
        ([{'rle': brush(RING), 'brushlabels': ['crack']}], RING, 0.999),
        ([{'points': (TRIANGLE * PERCENT).tolist()}, {'labels': ['crack']}], TRIANGLE_MASK, 0.92),
        (
            [
                {
                    'x': 30 / 0.64,
                    'y': 50,
                    'radiusX': 22 / 0.64,
                    'radiusY': 8 / 0.48,
                    'rotation': 30,
                    'labels': ['crack'],
                }
            ],
            turned_ellipse(30),
            0.95,
        ),
        (
            [
                {
                    'x': 60 / 0.64,
                    'y': 20 / 0.48,
                    'width': 24 / 0.64,
                    'height': 25,
                    'rotation': 90,
                    'labels': ['crack'],
                }
            ],
            BOX_MASK,
            0.999,
        ),
    ],
)
def test_label_studio_tasks(read, values, truth, least):
    tasks = [task(*values), task(name='b.jpg'), task(name='c.jpg', was_cancelled=True)]
    files = {'project.json': tasks, **{f'images/{name}.jpg': PHOTO for name in 'abc'}}
    masks = read(files, ['crack'], DrawSettings(fill_boxes=True))
    assert close(masks['a'], truth, least) and not masks['b'].any()
    assert [item.image.name for item in read.found.unlabelled] == ['c.jpg']


def test_a_cvat_project_states_its_splits(read):
    files = {f'images/{subset}/a.jpg': PHOTO for subset in ('Train', 'Validation')}
    read({**files, 'annotations.xml': cvat(CVAT_POLYGON, subset='Validation')})
    assert [(item.image.parent.name, item.split) for item in read.found.items] == [('Validation', 'val')]


def by_day(kind, numbers):
    """Labels of Monday's photos."""
    names = [f'{n}.jpg' for n in numbers]
    return {
        'coco': {'x.json': coco_of(POLYGON, names=[f'monday/{name}' for name in names])},
        'coco from elsewhere': {
            'x.json': coco_of(POLYGON, names=[f'D:\\job\\monday\\{name}' for name in names])
        },
        'coco beside': {'monday/x.json': coco_of(POLYGON, names=names)},
        'labelme': {f'monday/{n}.json': labelme(drawn(), path=f'{n}.jpg') for n in numbers},
        'yolo': {f'monday/labels/{n}.txt': ROW for n in numbers},
        'cvat': {f'{n}.xml': cvat(CVAT_POLYGON, name=f'monday/{n}.jpg') for n in numbers},
    }[kind]


@pytest.mark.parametrize('kind', ['coco', 'coco from elsewhere', 'coco beside', 'labelme', 'yolo', 'cvat'])
def test_a_label_whose_photo_is_gone_takes_no_namesake(read, kind):
    photos = dict.fromkeys(['monday/0.jpg', 'tuesday/0.jpg', 'tuesday/1.jpg'], PHOTO)
    read({**photos, **by_day(kind, [0, 1])})
    assert [item.image.parts[-2:] for item in read.found.items] == [('monday', '0.jpg')]
    assert len(read.found.absent) == 1 and len(read.found.unlabelled) == 2


@pytest.mark.parametrize('kind', ['coco', 'yolo', 'cvat'])
def test_a_folder_of_another_name_serves_only_when_it_is_named(read, kind):
    files = {'tuesday/0.jpg': PHOTO, **by_day(kind, [0])}
    with pytest.raises(MmcosError, match='no image was found.*--images'):
        read(files)
    assert close(read(files, images='tuesday')['0'], TRIANGLE_MASK)


def test_a_folder_that_other_labels_name_stands_in_for_no_other(read):
    names = ['/job/monday/1.jpg', '/job/tuesday/0.jpg']
    masks = read({'x.json': coco_of(POLYGON, names=names), 'tuesday/0.jpg': PHOTO, 'tuesday/1.jpg': PHOTO})
    assert set(masks) == {'0'}


@pytest.mark.parametrize('other, labelled', [('train/0.jpg', {'0'}), ('train/2.jpg', {'0', '1'})])
def test_a_split_file_reaches_into_another_split_unless_they_repeat_names(read, other, labelled):
    photos = dict.fromkeys(['val/0.jpg', 'train/1.jpg', other], PHOTO)
    assert set(read({'val.json': coco_of(POLYGON, names=['0.jpg', '1.jpg']), **photos})) == labelled


def named_in(kind, label):
    return {
        'coco': {'x.json': coco(**{label: POLYGON})},
        'labelme': {'a.json': labelme(drawn(label=label))},
        'cvat': {'x.xml': cvat(CVAT_POLYGON.replace('crack', label))},
        'yolo': {'data.yaml': f'names: [{label}]', 'a.txt': ROW},
        'darknet': {'classes.txt': label, 'a.txt': ROW},
        'masks': {'class_names.txt': f'_background_\r\n{label}', 'a_mask.png': TRIANGLE_MASK.astype('u1')},
    }[kind]


@pytest.mark.parametrize('encoding', ['utf-8', 'utf-8-sig', 'utf-16', 'utf-32', 'gbk'])
@pytest.mark.parametrize('kind', ['coco', 'labelme', 'cvat', 'yolo', 'darknet', 'masks'])
def test_text_is_decoded_or_refused_by_name(read, kind, encoding):
    files = named_in(kind, '裂纹')
    for name, content in files.items():
        content = json.dumps(content, ensure_ascii=False) if isinstance(content, dict) else content
        files[name] = content.encode(encoding) if isinstance(content, str) else content
    first, others = next(iter(files)), {'a.jpg': PHOTO, 'notes.txt': 'größer'.encode('cp1252')}
    if encoding == 'gbk':
        with pytest.raises(MmcosError, match=f'{first} is not UTF-8'):
            read(files | others)
    else:
        assert close(read(files | others, ['裂纹'])['a'], TRIANGLE_MASK, 0.88)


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
    assert close(masks['a'], TRIANGLE_MASK) and not masks['c'].any()
    assert read.splits == {'a': 'train', 'c': 'val'}
    assert {item.image.stem: item.split for item in read.found.unlabelled} == {'b': 'train', 'figure': None}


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
        (
            {
                'a.jpg': PHOTO,
                'a_mask.png': LABELS,
                '_classes.csv': '"Class";"Pixel Value";\nbg;0;\na;1;\ne\u0301;2;'.encode(),
            },
            '\xe9',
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


def test_masks_of_several_colours_do_not_change_how_the_others_are_read(read):
    white = BOX_MASK * np.uint8(255)
    kinds = {
        'white.png': white,
        'soft.png': cv2.GaussianBlur(np.uint8(255) * (X > 30), (5, 1), 0),
        'lossy.jpg': white,
        'dim.png': np.where(BOX_MASK, 230, 20).astype(np.uint8),
        'on-clear.png': np.dstack([white * 0, white]),
        'colours.png': COLOURS[LABELS],
        'with-white.png': np.array([(0, 0, 0), (128, 0, 0), (255, 255, 255)], np.uint8)[LABELS],
    }
    files = {f'masks/{name}': mask for name, mask in kinds.items()}
    masks = read(files | {f'images/{name[:-4]}.jpg': PHOTO for name in kinds})
    truths = {'soft': X > 30, 'colours': LABELS > 0, 'with-white': LABELS > 0}
    assert len(masks) == len(kinds)
    for name, mask in masks.items():
        assert np.array_equal(mask, truths.get(name, BOX_MASK)), name


@pytest.mark.parametrize('with_classes, is_void', [('ab', True), ('a', False)])
def test_255_is_void_where_it_mostly_lies_beside_classes(read, with_classes, is_void):
    alone = BOX_MASK * np.uint8(255)
    files = {f'SegmentationClass/{name}.png': VOID if name in with_classes else alone for name in 'abc'}
    masks = read(files | {f'JPEGImages/{name}.jpg': PHOTO for name in 'abc'})
    assert np.array_equal(masks['c'], BOX_MASK & (not is_void))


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
        ({'x.xml': '<annotations><track id="0"/></annotations>'}, 'CVAT for images'),
        ({'x.xml': cvat('<box label="a" xtl="1" ytl="1" xbr="9" ybr="9" rotation="30"/>')}, 'only boxes'),
        ({'x.xml': cvat(CVAT_POLYGON)[:-9]}, 'x.xml cannot be read'),
        ({'x.xml': cvat('<spline label="a"/>')}, 'unknown type'),
        ({'a.txt': f'{TURNED_BOX}\n{TURNED_BOX}\n0 0 .1 .3 0 .4 .3 0 .5'}, 'only boxes'),
        ({'a.txt': '0 .5 .5 .4 .4 .4 .4 2 .6 .6 1'}, 'keypoints'),
        ({'a.txt': '0 .5 .5 .4 .4 .4 .4 .6 .7', 'data.yaml': 'names: [a]\nkpt_shape: [2, 2]'}, 'keypoints'),
        ({'x.json': [task({'vertices': []})]}, 'unknown type'),
        ({'x.json': [task({'rle': brush(RING)[:99]})]}, 'x.json cannot be read'),
        ({'train.csv': 'ImageId,EncodedPixels'}, r'(?s)Not read.*train.csv.*labelme, CVAT'),
        ({'x.json': coco(crack=POLYGON), 'y.json': coco(crack=RUNS)}, 'more than once'),
        (
            {'x.json': {**coco(crack=POLYGON), 'images': [{'id': n, 'file_name': 'a.jpg'} for n in (0, 1)]}},
            r'more than once in \S*x.json; keep one',
        ),
        ({'x.json': coco()}, 'no objects.*Label Studio.*CVAT'),
        ({'task-1.png': BOX_MASK}, 'no mask has the name of an image'),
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
