import struct
import subprocess
import sys
import zlib

import cv2
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image, ImageOps

from mmcos.errors import MmcosError
from mmcos.files import atomic_path
from mmcos.imaging.decoding import read_header
from mmcos.imaging.masks import read_mask
from mmcos.imaging.overlay import cut_out
from mmcos.imaging.reading import find_bits, read_alpha, read_image, read_map, read_pages, to_rgb
from mmcos.imaging.writing import write_image, write_photo


def error(a, b):
    assert a.shape == b.shape and a.dtype == np.uint8
    return np.abs(a.astype(int) - b).max()


def pillow(mode, **options):
    return lambda path, rgb: Image.fromarray(rgb).convert(mode).save(path, **options)


def tiff(change=lambda rgb: rgb, photometric='rgb', **options):
    return lambda path, rgb: tifffile.imwrite(path, change(rgb), photometric=photometric, **options)


def untagged(photometric):
    def save(path, pixels):
        tifffile.imwrite(path, pixels, photometric=photometric, metadata=None, byteorder='<')
        with tifffile.TiffFile(path) as file:
            place = file.pages.first.tags[262].offset
        data = bytearray(path.read_bytes())
        struct.pack_into('<H', data, place, 263)
        path.write_bytes(data)

    return save


def heic(path, rgb, **options):
    pillow_heif.from_pillow(Image.fromarray(rgb)).save(path, quality=-1, chroma=444, **options)


def chunk(kind, data):
    return struct.pack('>I', len(data)) + kind + data + struct.pack('>I', zlib.crc32(kind + data))


COLOUR_FILES = {
    'phone.HEIC': (heic, 3),
    'untagged.tif': (untagged('rgb'), 0),
    'plain.png': (pillow('RGB'), 0),
    'alpha.png': (pillow('RGBA'), 0),
    'deep.png': (lambda path, rgb: cv2.imwrite(str(path), rgb[..., ::-1].astype(np.uint16) * 257), 0),
    'plain.bmp': (pillow('RGB'), 0),
    'plain.ppm': (pillow('RGB'), 0),
    'lossless.webp': (pillow('RGB', lossless=True), 0),
    'plain.avif': (pillow('RGB', quality=100, subsampling='4:4:4'), 5),
    'a b [1] (蟹).JPG': (pillow('RGB', quality=98), 8),
    'progressive.jpeg': (pillow('RGB', quality=98, progressive=True), 8),
    'cmyk.jpg': (pillow('CMYK', quality=98), 8),
    'really a png.jpg': (pillow('RGB', format='PNG'), 0),
    'lzw.TIF': (pillow('RGB', compression='tiff_lzw'), 0),
    'alpha.tif': (pillow('RGBA'), 0),
    'cmyk.tif': (pillow('CMYK'), 0),
    'jpeg.tif': (tiff(compression='jpeg'), 8),
    'planar.tif': (tiff(lambda rgb: rgb.transpose(2, 0, 1), planarconfig='separate'), 0),
    'deep.tiff': (tiff(lambda rgb: rgb.astype(np.uint16) * 257, byteorder='>'), 0),
    'float.tif': (tiff(lambda rgb: rgb / np.float32(255)), 0),
}
GREY_FILES = {
    'untagged.tif': untagged('minisblack'),
    'grey.png': pillow('L'),
    'alpha.png': pillow('LA'),
    'palette.gif': pillow('P'),
    'palette.tif': pillow('P'),
    'deep.png': lambda path, grey: Image.fromarray(grey.astype(np.uint16) * 257).save(path),
    'deep.pgm': lambda path, grey: cv2.imwrite(str(path), grey.astype(np.uint16) * 257),
    'white-is-zero.tif': tiff(lambda grey: 255 - grey, 'miniswhite'),
}


@pytest.mark.parametrize('name', COLOUR_FILES)
def test_colour_files(tmp_path, photo, name):
    save, tolerance = COLOUR_FILES[name]
    save(tmp_path / name, photo)
    image = read_image(tmp_path / name)
    assert error(image, photo) <= tolerance
    assert image.flags.writeable and image.flags.c_contiguous
    assert read_header(tmp_path / name).size == (48, 64)


@pytest.mark.parametrize('name', GREY_FILES)
def test_grey_files_keep_their_levels(tmp_path, photo, name):
    grey = photo[..., 0] // 2
    GREY_FILES[name](tmp_path / name, grey)
    assert error(read_image(tmp_path / name), np.dstack([grey] * 3)) == 0
    assert error(read_map(tmp_path / name), grey) == 0


@pytest.mark.parametrize('suffix', ['.jpg', '.png', '.webp', '.tif'])
@pytest.mark.parametrize('orientation', range(1, 9))
def test_orientation_matches_pillows(tmp_path, photo, turned, suffix, orientation):
    path = tmp_path / f'a{suffix}'
    Image.fromarray(photo).save(path, **turned(orientation))
    with Image.open(path) as file:
        expected = np.asarray(ImageOps.exif_transpose(file))
    assert error(read_image(path), expected) == 0
    assert read_header(path).size == expected.shape[:2]
    with Image.open(path) as file:
        assert error(to_rgb(file), expected) == 0


@pytest.mark.parametrize('orientation, at_least, size', [(1, (12, 30), (24, 32)), (6, (16, 12), (16, 12))])
def test_reduced_decoding_is_never_too_small(tmp_path, photo, turned, orientation, at_least, size):
    path = tmp_path / 'a.jpg'
    Image.fromarray(photo).save(path, quality=98, subsampling=0, **turned(orientation))
    expected = cv2.resize(read_image(path), size[::-1], interpolation=cv2.INTER_AREA)
    assert error(read_image(path, at_least), expected) <= 4


@pytest.mark.parametrize('orientation', [3, 6])
def test_orientation_after_the_pixels_of_a_png(tmp_path, photo, turned, orientation):
    path = tmp_path / 'a.png'
    Image.fromarray(photo).save(path)
    data = path.read_bytes()
    path.write_bytes(data[:-12] + chunk(b'eXIf', turned(orientation)['exif'].tobytes()[6:]) + data[-12:])
    expected = np.rot90(photo, {3: 2, 6: -1}[orientation])
    assert error(read_image(path), expected) == error(to_rgb(Image.open(path)), expected) == 0
    assert read_header(path).size == expected.shape[:2]


def test_a_heic_photo_is_turned_once_and_so_is_its_copy(tmp_path, photo, turned):
    path, copy = tmp_path / 'a.heic', tmp_path / 'copy.heic'
    heic(path, photo, exif=turned(6)['exif'].tobytes())
    assert error(read_image(path), np.rot90(photo, -1)) <= 3 and read_header(path).size == (64, 48)
    write_photo(copy, read_image(path), read_header(path).orientation)
    assert error(read_image(copy), np.rot90(photo, -1)) <= 8


@pytest.mark.parametrize('bits', [8, 10, 12, 14, 16])
def test_a_16_bit_photo_is_scaled_by_the_bits_that_it_uses(tmp_path, photo, bits):
    deep = (photo / 255 * (2**bits - 1)).round().astype(np.uint16)
    cv2.imwrite(str(tmp_path / 'a.png'), deep[..., ::-1])
    assert error(read_image(tmp_path / 'a.png'), photo) == error(to_rgb(deep), photo) == 0


def frames(tmp_path, *levels):
    """16-bit PNG files, each of one level and the next."""
    paths = [tmp_path / f'{number}.png' for number in range(len(levels))]
    for path, level in zip(paths, levels):
        cv2.imwrite(str(path), np.resize([level, level + 1], (40, 40)).astype(np.uint16))
    return paths


def test_a_set_has_one_depth(tmp_path, photo):
    dark, _ = paths = frames(tmp_path, 800, 3000)
    cv2.imwrite(str(tmp_path / 'black.png'), np.zeros((40, 40), np.uint16))
    cv2.imwrite(str(tmp_path / 'widened.png'), photo.astype(np.uint16) * 257)
    (tmp_path / 'broken.png').touch()
    assert find_bits(tmp_path.iterdir()) == find_bits(paths) == 12 and find_bits([dark]) == 10
    assert read_image(dark, bits=12).max() == round(801 / 4095 * 255)
    assert error(read_image(tmp_path / 'widened.png', bits=12), photo[..., ::-1]) == 0


def test_one_bright_pixel_does_not_decide_the_depth(tmp_path, photo):
    deep = photo.astype(np.uint16) * 3 + 200
    deep[0, 0] = 60_000
    cv2.imwrite(str(tmp_path / 'a.png'), deep[..., ::-1])
    assert find_bits([tmp_path / 'a.png']) == 10
    expected = (deep / 1023 * 255).round().clip(0, 255)
    assert error(read_image(tmp_path / 'a.png', bits=10), expected) == error(to_rgb(deep), expected) == 0


def test_a_picture_far_beyond_the_given_depth_is_named_and_not_whitened(tmp_path, capsys):
    (path,) = frames(tmp_path, 30_000)
    assert read_image(path, bits=12).max() == round(30_001 / 65_535 * 255)
    assert '0.png is too bright to have 12 bits' in capsys.readouterr().err


def test_8_bit_sets_are_not_decoded_for_their_depth(tmp_path, photo, monkeypatch):
    for name in ('a.png', 'a.tif', 'a.jpg'):
        Image.fromarray(photo).save(tmp_path / name)
    monkeypatch.setattr('mmcos.imaging.reading.decode_pages', None)
    assert find_bits(tmp_path.iterdir()) is None


def png_of_12_significant_bits(path, values):
    data = cv2.imencode('.png', values << 4)[1].tobytes()
    path.write_bytes(data[:33] + chunk(b'sBIT', bytes([12])) + data[33:])


TAGGED_12_BIT = {
    'packed.tif': tiff(photometric='minisblack', bitspersample=12),
    'white.tif': tiff(photometric='minisblack', extratags=[(281, 'H', 1, 4095)]),
    'a.ome.tif': tiff(photometric='minisblack', metadata={'SignificantBits': 12}),
    'significant.png': png_of_12_significant_bits,
    'white.pgm': lambda path, values: path.write_bytes(b'P5 64 48 4095\n' + values.astype('>u2').tobytes()),
}


@pytest.mark.parametrize('name', TAGGED_12_BIT)
@pytest.mark.parametrize('bits', [None, 10])
def test_a_depth_in_the_files_tags_prevails(tmp_path, photo, name, bits):
    dark = photo[..., 0].astype(np.uint16) * 2
    TAGGED_12_BIT[name](tmp_path / name, dark)
    assert error(read_image(tmp_path / name, bits=bits)[..., 0], dark / 4095 * 255) < 0.6


@pytest.mark.parametrize(
    'kind, band, opacity',
    [
        ('unspecified', np.uint8(40), None),
        ('unassalpha', np.uint8(40), 40),
        ('unassalpha', np.uint16(255), None),
    ],
)
def test_a_fourth_band_is_opacity_only_if_the_tags_say_so(tmp_path, photo, kind, band, opacity):
    path = tmp_path / 'a.tif'
    tifffile.imwrite(
        path, np.dstack([photo, np.full((48, 64), band)]), photometric='rgb', extrasamples=[kind]
    )
    assert np.all(read_alpha(path) == opacity) and error(read_image(path), photo) == 0


@pytest.mark.parametrize('name', ['a.tif', 'a.gif', 'a.png'])
def test_a_stack_gives_every_page_and_never_stands_for_its_first(tmp_path, photo, name):
    pages = [photo[..., channel] for channel in range(3)]
    first, *rest = map(Image.fromarray, pages)
    first.save(tmp_path / name, save_all=True, append_images=rest)
    assert read_header(tmp_path / name).pages == 3
    assert np.array_equal([page[..., 0] for page in read_pages(tmp_path / name)], pages)
    for read in (read_image, read_map, read_mask):
        with pytest.raises(MmcosError, match=f'{name} is a stack of 3 pages'):
            read(tmp_path / name)


@pytest.mark.parametrize(
    ('truncate', 'kept', 'message'), [(False, 0.6, 'cut off'), (True, 1, 'only the first')]
)
def test_a_stack_whose_pages_cannot_all_be_found_is_refused(tmp_path, truncate, kept, message):
    path = tmp_path / 'a.tif'
    tifffile.imwrite(path, np.ones((5, 64, 64), np.uint8), truncate=truncate)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(MmcosError, match=message):
        list(read_pages(path))


def test_the_pages_of_a_stack_share_their_depth(tmp_path):
    stack = np.array([200, 4095], np.uint16)[:, None, None].repeat(8, 1).repeat(8, 2)
    tifffile.imwrite(tmp_path / 'a.tif', stack, imagej=True)
    assert [page.max() for page in read_pages(tmp_path / 'a.tif')] == [12, 255]


@pytest.mark.parametrize('marked', [0, 1])
def test_a_preview_is_no_page(tmp_path, photo, marked):
    with tifffile.TiffWriter(tmp_path / 'a.tif') as file:
        file.write(photo)
        file.write(photo[::2, ::2], subfiletype=marked)
    assert error(read_image(tmp_path / 'a.tif'), photo) == 0


def test_faint_maps_and_dark_widened_photos_are_not_brightened(tmp_path, photo):
    dark = photo[..., 0] // 20
    assert error(to_rgb(dark.astype(np.uint16) * 257)[..., 0], dark) == 0
    Image.fromarray(dark.astype(np.uint16) * 257 + 3).save(tmp_path / 'a.png')
    assert error(read_map(tmp_path / 'a.png'), dark) == 0


@pytest.mark.parametrize(
    'mode, clear', [('RGBA', None), ('LA', None), ('P', 0), ('L', 0), ('RGB', (0, 0, 0))]
)
def test_what_was_clear_stays_clear_in_a_cut_out(tmp_path, shape, turned, mode, clear):
    path, grey = tmp_path / 'a.png', Image.fromarray(shape * np.uint8(200))
    image = grey.convert(mode)
    if clear is None:
        image.putalpha(Image.fromarray(shape))
    image.save(path, **turned(6), **({} if clear is None else {'transparency': clear}))
    cut = cut_out(read_image(path), np.full((64, 48), 240, np.uint8), read_alpha(path))
    assert np.array_equal(cut, np.rot90(shape, -1)[..., None] * [200, 200, 200, 240])
    grey.convert(mode).save(path)
    assert read_alpha(path) is None


def test_names_of_the_greatest_length_can_be_written_side_by_side(tmp_path):
    paths = [tmp_path / f'{"蟹" * 83}{end}.png' for end in ('aa', 'ab')]
    with atomic_path(paths[0]) as first, atomic_path(paths[1]) as second:
        first.write_text('first')
        second.write_text('second')
    assert [path.read_text() for path in sorted(tmp_path.iterdir())] == ['first', 'second']


def test_arrays_follow_the_same_rules(photo):
    rgba = np.dstack([photo, photo[..., :1]])
    for array in (photo, rgba, photo / 255, photo.astype(np.uint16) * 257, photo.astype(int)):
        assert error(to_rgb(array), photo) == 0
    for array in (photo.astype(float), photo.transpose(2, 0, 1), photo[None], photo[:0], photo * np.nan):
        with pytest.raises(MmcosError, match='image array'):
            to_rgb(array)


@pytest.mark.parametrize('suffix', ['.jpg', '.png', '.bmp', '.webp', '.tif'])
@pytest.mark.parametrize('kept', [0, 0.1, 0.9])
def test_a_cut_off_file_is_named(tmp_path, suffix, kept):
    path = tmp_path / f'cut{suffix}'
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)).save(path)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(MmcosError, match=rf'cut\{suffix} cannot be read'):
        read_image(path)


def test_missing_and_foreign_files_are_named(tmp_path):
    with pytest.raises(MmcosError, match='gone.png cannot be read: No such file'):
        read_image(tmp_path / 'gone.png')
    with pytest.raises(MmcosError, match='a.dng is not of a supported type'):
        read_image(tmp_path / 'a.dng')


def write_black_png(path, height, width):
    header = chunk(b'IHDR', struct.pack('>IIBBBBB', width, height, 1, 0, 0, 0, 0))
    rows = chunk(b'IDAT', zlib.compress(bytes(height * (width // 8 + 1)), 1))
    path.write_bytes(b'\x89PNG\r\n\x1a\n' + header + rows + chunk(b'IEND', b''))


CAPPED = """
import resource, sys
import tifffile
from mmcos.errors import MmcosError
from mmcos.imaging.masks import read_mask
from mmcos.imaging.reading import read_image
used = int(open('/proc/self/statm').read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + int(sys.argv[1]) * 2**20,) * 2)
for path in sys.argv[2:]:
    for read in (read_image, read_mask):
        try:
            print(read(path).shape)
        except MmcosError as error:
            print(error)
"""
linux = pytest.mark.skipif(sys.platform != 'linux', reason='caps memory as Linux does')


def read_capped(megabytes, *paths):
    command = [sys.executable, '-c', CAPPED, str(megabytes), *paths]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert result.stderr == ''
    return result.stdout


@linux
def test_oversized_files_are_refused_before_decoding(tmp_path):
    write_black_png(tmp_path / 'over.png', 16000, 16000)
    write_black_png(tmp_path / 'far over.png', 24000, 24000)
    tifffile.imwrite(tmp_path / 'over.tif', shape=(16000, 16000), dtype='uint8')
    assert read_capped(50, *tmp_path.iterdir()).count('over the limit of 250 megapixels') == 6


@linux
@pytest.mark.slow
def test_100_megapixels_are_ordinary(tmp_path):
    Image.new('RGB', (12500, 8000), 'white').save(tmp_path / 'large.jpg')
    assert read_capped(1536, tmp_path / 'large.jpg') == '(8000, 12500, 3)\n(8000, 12500)\n'


@pytest.mark.parametrize('channels', [0, [0, 1, 2], [0, 1, 2, 1]])
def test_written_files_read_back_in_pillow(tmp_path, photo, channels):
    path = tmp_path / 'новая папка' / '蟹 [1].png'
    write_image(path, photo[..., channels])
    assert np.array_equal(Image.open(path), photo[..., channels])
    assert list(path.parent.iterdir()) == [path]


def test_the_real_tiff_is_read_in_colour(real_data):
    folder = real_data / 'clinicdb-tiff'
    assert error(read_image(folder / '1.tif'), np.asarray(Image.open(folder / '1.png').convert('RGB'))) == 0
