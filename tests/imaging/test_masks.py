import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from mmcos.errors import MmcosError
from mmcos.imaging.masks import read_mask, read_scribble

BLACK, WHITE, RED, GREEN = (0, 0, 0), (255, 255, 255), (128, 0, 0), (0, 128, 0)


def painted(*values, dtype=np.uint8, **options):
    return lambda path, labels: Image.fromarray(np.array(values, dtype)[labels]).save(path, **options)


def indexed(*colours, swap=False, **options):
    def save(path, labels):
        image = Image.fromarray(1 - labels if swap else labels)
        image.putpalette([value for colour in colours for value in colour])
        image.save(path, **options)

    return save


def soft(labels):
    """Feathered on both sides of the edge, which stays where it is."""
    inside, outside = (cv2.distanceTransform(side, cv2.DIST_L2, 3) for side in (labels, 1 - labels))
    return (128 + 30 * (inside - outside)).clip(0, 255).astype(np.uint8)


def cut_out(path, labels):
    """The photo itself, half in shadow, with the object in its alpha channel."""
    colours = np.random.default_rng(0).integers(0, 256, (*labels.shape, 3), np.uint8)
    colours[:, :24] //= 3
    image = Image.fromarray(np.dstack([colours, labels * 255]))
    (image.quantize() if 'palette' in path.name else image).save(path)


def in_clear_margin(path, labels):
    Image.fromarray(np.dstack([labels * 255, np.pad(np.full((44, 60), 255, np.uint8), 2)])).save(path)


MASKS = {
    'cut-out.png': cut_out,
    'cut-out-palette.png': cut_out,
    'clear-margin.png': in_clear_margin,
    'palette-dark-ground.png': indexed((253, 231, 36), (68, 1, 84), swap=True),
    'palette-white-ground.png': indexed(WHITE, RED),
    'white-on-blue.png': painted((0, 0, 128), WHITE),
    'dark-red.jpg': painted(BLACK, RED, quality=95, subsampling=0),
    '255.png': painted(0, 255),
    '1.png': painted(0, 1),
    '38.png': painted(0, 38),
    'off-levels.png': painted(20, 230),
    '16-bit.png': painted(0, 65535, dtype=np.uint16),
    '16-bit-1.png': painted(0, 1, dtype=np.uint16),
    '16-bit-rgb-1.png': lambda path, labels: cv2.imwrite(str(path), np.dstack([labels] * 3).astype('u2')),
    '1-bit.png': painted(0, 1, dtype=bool),
    'rgb.png': painted(BLACK, WHITE),
    'dark-red.png': painted(BLACK, RED),
    'viridis.png': painted((68, 1, 84, 255), (253, 231, 36, 255)),
    'opaque.png': painted((*BLACK, 255), (*WHITE, 255)),
    'alpha-unset.png': painted((*BLACK, 0), (*WHITE, 0)),
    'alpha-only.png': painted((*WHITE, 0), (*WHITE, 255)),
    'black-on-clear.png': painted((*WHITE, 0), (*BLACK, 255)),
    'translucent.png': painted((*BLACK, 0), (*RED, 90)),
    'grey-alpha.png': painted((0, 255), (255, 255)),
    'palette.png': indexed(BLACK, RED),
    'palette-no-black.png': indexed((120, 120, 120), (6, 30, 30)),
    'palette-all-black.png': indexed(BLACK, BLACK),
    'palette-reordered.png': indexed(WHITE, BLACK, swap=True),
    'palette-clear.png': indexed(WHITE, BLACK, transparency=0),
    'palette.tif': indexed(BLACK, RED),
    'soft.png': lambda path, labels: Image.fromarray(soft(labels)).save(path),
    'soft-16-bit.png': lambda path, labels: Image.fromarray(soft(labels).astype('u2') * 257).save(path),
    'soft-alpha.png': lambda path, labels: Image.fromarray(np.dstack([soft(labels)] * 4)).save(path),
    'soft-palette.gif': lambda path, labels: Image.fromarray(soft(labels)).save(path),
    'soft-float.tif': lambda path, labels: tifffile.imwrite(path, soft(labels) / np.float32(255)),
    'grey.jpg': painted(0, 255, quality=60),
    'rgb.JPEG': painted(BLACK, WHITE, quality=90),
    'red.jpg': painted(BLACK, (255, 0, 0), quality=95, subsampling=0),
    'lossy.webp': painted(0, 255),
    'grey.bmp': painted(0, 255),
    '1-bit.bmp': painted(0, 1, dtype=bool),
    'grey.gif': painted(0, 255),
    'fax.tif': painted(0, 1, dtype=bool, compression='group4'),
    'bool.tif': lambda path, labels: tifffile.imwrite(path, labels > 0),
    'white-is-zero.tif': lambda path, labels: tifffile.imwrite(path, labels == 0, metadata=None),
    'int32.tif': painted(0, 1, dtype=np.int32),
}


@pytest.mark.parametrize('name', MASKS)
def test_every_encoding_gives_the_clean_mask(tmp_path, shape, name):
    MASKS[name](tmp_path / name, shape.astype(np.uint8))
    mask = read_mask(tmp_path / name)
    assert mask.dtype == bool and np.array_equal(mask, shape)


@pytest.mark.parametrize('name', ['255.png', '1.png', 'rgb.png', 'palette.png', 'grey.jpg', 'grey.gif'])
@pytest.mark.parametrize('value', [0, 1])
def test_empty_and_full_masks(tmp_path, name, value):
    MASKS[name](tmp_path / name, np.full((20, 20), value, np.uint8))
    assert (read_mask(tmp_path / name) == value).all()


@pytest.mark.parametrize('name', ['alpha-only.png', 'black-on-clear.png', 'cut-out.png', 'palette-clear.png'])
def test_a_clear_mask_is_empty(tmp_path, name):
    MASKS[name](tmp_path / name, np.zeros((48, 64), np.uint8))
    assert not read_mask(tmp_path / name).any()


@pytest.mark.parametrize('paint', [RED, GREEN, (0, 0, 128), (128, 128, 0), (255, 0, 0)])
@pytest.mark.parametrize('resample', [Image.NEAREST, Image.BILINEAR, Image.LANCZOS])
@pytest.mark.parametrize(
    'name, options', [('a.png', {}), ('a.jpg', {'quality': 60}), ('a.jpg', {'quality': 95})]
)
def test_one_colour_survives_resizing_and_jpeg(tmp_path, shape, paint, resample, name, options):
    image = Image.fromarray(np.array([BLACK, paint], np.uint8)[shape * 1])
    image.resize((192, 144), resample).save(tmp_path / name, **options)
    mask, truth = read_mask(tmp_path / name, thorough=True), np.kron(shape, np.ones((3, 3), bool))
    assert (mask & truth).sum() / (mask | truth).sum() > 0.97


ON_WHITE = {
    'dark-red.png': painted(WHITE, RED),
    'dark-red.jpg': painted(WHITE, RED),
    'grey.png': painted(255, 100),
    'palette.png': indexed(RED, WHITE, swap=True),
}


@pytest.mark.parametrize('name', ON_WHITE)
def test_paint_on_white_is_not_read_inside_out(tmp_path, shape, name):
    ON_WHITE[name](tmp_path / name, shape.astype(np.uint8))
    with pytest.raises(MmcosError, match='no dark background'):
        read_mask(tmp_path / name)


def test_a_thorough_read_finds_a_thin_class_between_the_rows_that_loading_samples(tmp_path, shape):
    levels = np.pad(cv2.GaussianBlur(shape * np.uint8(255), (0, 0), 1), ((0, 1), (0, 0)))
    levels = np.vstack([levels, np.full((3, 64), 77, np.uint8)])
    Image.fromarray(levels).save(tmp_path / 'a.png')
    with pytest.raises(MmcosError, match='several classes'):
        read_mask(tmp_path / 'a.png', thorough=True)


def test_the_threshold_is_above_128(tmp_path):
    Image.fromarray(np.array([[0, 0, 0, 127, 128, 129, 255, 255]], np.uint8)).save(tmp_path / 'a.png')
    assert read_mask(tmp_path / 'a.png').tolist() == [[False] * 5 + [True] * 3]


@pytest.mark.parametrize('sigma', [0.5, 1, 3, 12])
@pytest.mark.parametrize(
    'suffix, options', [('.png', {}), ('.jpg', {'quality': 20}), ('.jpg', {'quality': 100})]
)
def test_soft_edges_are_not_taken_for_classes(tmp_path, shape, sigma, suffix, options):
    path = tmp_path / f'a{suffix}'
    large = np.kron(shape, np.full((6, 6), 255, np.uint8))
    Image.fromarray(cv2.GaussianBlur(large, (0, 0), sigma)).save(path, **options)
    assert np.array_equal(read_mask(path), np.asarray(Image.open(path)) > 128)


@pytest.mark.parametrize('quality', [50, 90, 95, 98, 100])
def test_the_ringing_of_a_sharp_jpeg_is_no_class(tmp_path, shape, quality):
    square, speck = np.zeros((2, 96, 96), bool)
    square[30:90, 30:90], speck[53, 62:64] = True, True
    for mask in (shape, square, speck):
        Image.fromarray(mask * np.uint8(255)).save(tmp_path / 'a.jpg', quality=quality)
        assert np.array_equal(read_mask(tmp_path / 'a.jpg', thorough=True), mask)


def test_a_jpeg_mask_may_have_been_converted_to_png(tmp_path, shape):
    Image.fromarray(shape * np.uint8(255)).save(tmp_path / 'a.jpg', quality=100)
    Image.open(tmp_path / 'a.jpg').save(tmp_path / 'a.png')
    assert np.array_equal(read_mask(tmp_path / 'a.png', thorough=True), shape)


CLASSES = {
    'ignore-label.jpg': painted(0, 1, 255, quality=100),
    'dark-colours.jpg': painted(BLACK, RED, GREEN),
    'two-reds.jpg': painted(BLACK, RED, (64, 0, 0), quality=95),
    'on-clear.png': painted((*BLACK, 0), (*RED, 255), (*GREEN, 255)),
    'labels.png': painted(0, 1, 2),
    'spread.png': painted(0, 127, 255),
    'bright.png': painted(0, 170, 255),
    'ignore-label.png': painted(0, 1, 255),
    'from-one.png': painted(1, 2, 2),
    '16-bit.png': painted(0, 1, 2, dtype=np.uint16),
    'colours.png': painted(BLACK, (255, 0, 0), (0, 255, 0)),
    'palette.png': indexed(BLACK, RED, GREEN),
    'spread.jpg': painted(0, 100, 255, quality=95),
}


@pytest.mark.parametrize('name', CLASSES)
def test_several_classes_are_refused(tmp_path, shape, name):
    labels = np.kron(shape * np.where(np.arange(64) > 35, 2, 1), np.ones((4, 4))).astype(np.uint8)
    CLASSES[name](tmp_path / name, labels)
    with pytest.raises(MmcosError, match=f'{name} .*several classes'):
        read_mask(tmp_path / name)


def test_a_hairline_class_is_refused(tmp_path, shape):
    labels = shape.astype(np.uint8) * 255
    labels[45] = 100
    Image.fromarray(labels).save(tmp_path / 'a.png')
    with pytest.raises(MmcosError, match='several classes, with areas of 100, 255'):
        read_mask(tmp_path / 'a.png')


def test_other_misreadings_are_refused(tmp_path, shape, photo):
    for cause, pixels in {
        'read as empty': soft(shape.astype(np.uint8)) // 3,
        'no dark background': np.array([WHITE, (255, 0, 0)], np.uint8)[shape.astype(int)],
        'like a photo': photo[..., 2],
    }.items():
        Image.fromarray(pixels).save(tmp_path / 'a.png')
        with pytest.raises(MmcosError, match=cause):
            read_mask(tmp_path / 'a.png')


@pytest.mark.parametrize(
    'frame, orientation',
    [(frame, turn) for frame in ('upright', 'tagged') for turn in range(1, 9)]
    + [('stored', turn) for turn in range(5, 9)],
)
def test_a_mask_follows_its_rotated_photo(tmp_path, shape, turned, frame, orientation):
    image, mask = tmp_path / 'a.jpg', tmp_path / 'a.png'
    stored = Image.fromarray(shape).convert('L')
    stored.save(image, **turned(orientation))
    expected = np.asarray(ImageOps.exif_transpose(Image.open(image))) > 128
    if frame == 'upright':
        Image.fromarray(expected).save(mask)
    else:
        stored.save(mask, **(turned(orientation) if frame == 'tagged' else {}))
    assert np.array_equal(read_mask(mask, image), expected)


def test_a_size_mismatch_names_both_files(tmp_path, shape, photo):
    Image.fromarray(photo).save(tmp_path / 'a.jpg')
    Image.fromarray(shape.T).save(tmp_path / 'a.png')
    with pytest.raises(MmcosError, match='a.png is 48 x 64, but .*a.jpg is 64 x 48'):
        read_mask(tmp_path / 'a.png', tmp_path / 'a.jpg')


@pytest.mark.parametrize(
    'save', [painted(0, 1, 2), painted(BLACK, (1, 1, 1), (2, 2, 2)), CLASSES['palette.png']]
)
def test_scribbles(tmp_path, save):
    save(tmp_path / 'a.png', np.array([[0, 1, 2]], np.uint8))
    assert read_scribble(tmp_path / 'a.png').tolist() == [[255, 1, 0]]


def test_a_full_mask_is_not_a_scribble(tmp_path, shape):
    painted(0, 255)(tmp_path / 'a.png', shape.astype(int))
    with pytest.raises(MmcosError, match='a.png is not a scribble'):
        read_scribble(tmp_path / 'a.png')


@pytest.mark.parametrize(
    'pattern',
    [
        'polyp/TestDataset/Kvasir/masks/*',
        'magnetic-tile/*/*/*.png',
        'cod10k-sample/GT*/*',
        'clinicdb*/*mask*',
    ],
)
def test_real_masks_match_the_benchmarks_threshold(real_data, pattern):
    paths = list(real_data.glob(pattern))
    assert paths
    for path in paths:
        assert np.array_equal(
            read_mask(path, thorough=True), cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) > 128
        ), path
