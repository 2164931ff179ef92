import csv
import errno
import json
import os
import re
import shutil
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image
from pycocotools.coco import COCO

from mmcos.apis import predict as job
from mmcos.errors import MmcosError
from mmcos.folders.results import TABLES
from mmcos.imaging.reading import read_image, read_map
from mmcos.imaging.video import Frame, read_video, write_video
from mmcos.imaging.writing import write_image
from mmcos.inference import Predictor
from mmcos.inference.tables import tabulate
from tests.bright import Bright, scene


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path('model').write_text('bright')


def predict(
    *inputs, out='out', extras=(), tables=True, pictures='all', every=None, stop_after=None, **decision
):
    """Returns how many images the network saw."""
    backend = Bright(stop_after=stop_after)
    wanted = job.Wanted(extras, tables, pictures, every)
    job.predict('model', inputs, out, wanted, load=lambda: Predictor(backend, **decision), **decision)
    return backend.images


def card(folder, numbers):
    """Every third photo is empty, and the others hold a box as wide as their number."""
    for n in numbers:
        write_image(f'{folder}/{n:02}.png', scene((5, 5, n, 9)) if n % 3 else scene())


def table(name, *columns):
    with open(f'out/{name}.csv', encoding='utf-8') as file:
        return [' '.join(row[column] for column in columns) for row in csv.DictReader(file)]


def tables(out):
    return [Path(out, name).read_bytes() for name in TABLES]


def gallery():
    return json.loads(re.search('finds} = (.*);', Path('out/gallery.html').read_text())[1])


def pictures():
    return sorted(path.relative_to('out').as_posix() for path in Path('out').rglob('*.[pm][np][g4]'))


def test_a_rerun_does_only_what_is_new_or_changed_and_leaves_the_tables_of_a_fresh_run():
    card('in', range(1, 6))
    assert (predict('in', extras=['mask']), predict('in', extras=['mask'])) == (5, 0)
    card('in', [7])
    write_image('in/01.png', scene((1, 1, 30, 30)))
    os.utime('in/02.png', (0, 0))
    os.unlink('in/04.png')
    os.unlink('out/05.png')
    assert (predict('in', tables=False), predict('in', out='fresh')) == (3, 5)
    assert tables('out') == tables('fresh') and (read_map('out/01_mask.png') > 0).sum() == 900
    assert table('objects', 'file', 'width') == ['in/01.png 30', 'in/02.png 2', 'in/05.png 5', 'in/07.png 7']
    shutil.move('in', 'moved')
    assert predict('moved') == 0 and table('folders', 'folder', 'photos') == ['moved 5']


def test_other_settings_redo_everything_or_are_refused():
    card('in', [1, 2])
    predict('in', extras=['mask'])
    with pytest.raises(MmcosError, match='_mask.png.* would stay'):
        predict('in', min_area=10)
    assert predict('in', extras=['mask'], min_area=10) == 2 and table('images', 'count') == ['0', '1']
    assert predict('in', extras=['mask']) == 2 and table('images', 'count') == ['1', '1']
    predict('in', out='maps', tables=False)
    with pytest.raises(MmcosError, match='would stay beside the new tables'):
        predict('in', out='maps', pictures='none', min_area=10)


def test_an_emptied_output_folder_begins_anew():
    card('day1', [1, 2])
    write_image('day2/01.png', scene())
    predict('day1')
    for path in Path('out').glob('[!.]*'):
        path.unlink()
    assert predict('day2') == 1 and table('images', 'file') == ['day2/01.png']


def test_a_photo_that_was_filed_elsewhere_counts_once():
    card('day1', [1, 2])
    predict('day1')
    shutil.move('day1', 'season/day1')
    predict('season')
    assert table('folders', 'folder', 'photos') == ['season/day1 2']


def test_an_interrupted_run_leaves_tables_and_goes_on(monkeypatch):
    monkeypatch.setattr('mmcos.inference.files.thread_count', lambda: 1)
    monkeypatch.setattr('mmcos.parallel.thread_count', lambda: 1)
    card('in', range(20))
    with pytest.raises(KeyboardInterrupt):
        predict('in', stop_after=12)
    finished = len(table('images', 'file'))
    assert finished >= 6 and predict('in') == 20 - finished
    predict('in', out='fresh')
    assert tables('out') == tables('fresh')


def test_a_full_disk_ends_the_run_at_once_and_the_next_goes_on(monkeypatch):
    card('in', range(40))
    write_bytes, writes = Path.write_bytes, []

    def fill(path, data):
        writes.extend([path] * (path.suffix == '.png'))
        if len(writes) > 3:
            write_bytes(path, data[:9])
            raise OSError(errno.ENOSPC, 'No space left on device')
        write_bytes(path, data)

    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr('mmcos.inference.files.thread_count', lambda: 1)
        patch.setattr('mmcos.parallel.thread_count', lambda: 1)
        patch.setattr(Path, 'write_bytes', fill)
        predict('in')
    assert len(writes) < 20 and predict('in') == 37 and len(pictures()) == 40


def test_tables_appear_while_the_job_runs(monkeypatch):
    card('in', range(3))
    monkeypatch.setattr(job, '_TABLE_SECONDS', -1)
    totals = []
    monkeypatch.setattr(
        'mmcos.inference.journal.tabulate', lambda *given: totals.append(tabulate(*given)) or totals[-1]
    )
    predict('in')
    assert (totals[0]['photos'], totals[-1]['photos']) == (1, 3)


def test_pictures_for_no_photo_and_then_for_the_finds_alone():
    card('in', [1, 3, 6])
    assert predict('in', pictures='none', tables=False) == 3 and not pictures()
    assert table('images', 'verdict') == ['object', 'none', 'none']
    assert [predict('in', pictures='found', extras=['overlay']) for _ in range(2)] == [1, 0]
    assert pictures() == ['01.png', '01_overlay.png']
    write_image('in/01.png', scene())
    assert predict('in', pictures='found') == 1 and not pictures()


def test_folders_stay_apart_and_add_up():
    card('day1', [1, 3])
    card('day2', [2, 4])
    write_image('day2/01.png', scene((9, 9, 1, 9)))
    card('夜', [5])
    predict('day1', pictures='none')
    with pytest.raises(MmcosError, match='both of their folders'):
        predict('day2', pictures='none')
    assert predict('day1', 'day2', pictures='none') == 3 and predict('夜') == 1
    assert table('folders', 'folder', 'photos', 'photos_with_object') == ['day1 2 1', 'day2 3 3', '夜 1 1']
    coco = COCO('out/objects.json')
    widths = {coco.imgs[one['image_id']]['file_name']: one['bbox'][2] for one in coco.anns.values()}
    assert widths == {'01.png': 1, '05.png': 5, 'day2/01.png': 1, 'day2/02.png': 2, 'day2/04.png': 4}


@pytest.mark.parametrize('name', ['a.jpg', 'a.png', 'a.heic'])
def test_the_tables_have_the_capture_time(name):
    exif = Image.Exif()
    exif[ExifTags.Base.DateTime] = '2025:01:01 00:00:00'  # of the last edit
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = '2024:05:17 06:30:09'
    Image.fromarray(scene((5, 5, 9, 9))).save(name, exif=exif.tobytes())
    write_image('b.jpg', scene())
    predict(name, 'b.jpg')
    assert table('images', 'taken') == ['2024-05-17 06:30:09', ''] and table('objects', 'taken')[0]


def test_what_is_skipped_is_in_the_tables(generated):
    shutil.copytree(generated / 'test', 'in')
    Path('in/broken.jpg').touch()
    assert (predict('in'), predict('in')) == (5, 0)
    skipped = [row for row in table('images', 'verdict', 'file', 'note') if row.startswith('skipped')]
    assert (
        'cannot be read' in skipped[0] and len(skipped) == 6 and all('mask of' in row for row in skipped[1:])
    )


def test_a_mask_that_is_named_as_an_input_is_judged(generated):
    shutil.copytree(generated / 'test', 'in')
    assert predict('in', next(Path('in').glob('masks/*'))) == 6 and predict('in') == 0
    assert table('images', 'verdict').count('skipped') == 4


def test_a_folder_has_one_depth_also_when_it_grows():
    dim = np.full((48, 64), 900, np.uint16)  # bright in 10 bits, and dark in 12
    os.mkdir('in')
    Image.fromarray(dim).save('in/a.png')
    assert predict('in') == 1 and table('images', 'verdict') == ['object']
    Image.fromarray(dim * 4).save('in/b.png')
    assert predict('in') == 2 and table('images', 'verdict') == ['none', 'object']


def test_every_page_of_a_stack_is_judged_and_one_alone_counts():
    pages = [scene(), scene(), scene((5, 5, 9, 9)), scene(), scene()]
    tifffile.imwrite('a.tif', np.stack(pages)[..., 0], imagej=True)
    assert [predict('a.tif', extras=['mask'], every=9) for _ in range(2)] == [5, 0]
    assert table('images', 'frame', 'count', 'time') == ['0 0 ', '1 0 ', '2 1 ', '3 0 ', '4 0 ']
    assert read_map('out/a.tif_mask/000002.png').any() and not table('events', 'track')


def clip():
    """Its rate halves after a second. A box crosses it in frames 10 to 39, unseen in 20, and a speck shows in 45."""
    times = [Fraction(n + max(n - 25, 0), 25) for n in range(50)]
    boxes = {n: (n, 20, 12, 12) for n in range(10, 40) if n != 20} | {45: (2, 2, 6, 6)}
    frames = (scene(boxes[n], level=250 if n == 30 else 200) if n in boxes else scene() for n in range(50))
    write_video(Path('clip.mp4'), map(Frame, frames, times))
    return [float(time) for time in times]


def test_a_video_gets_times_tracks_events_and_masks():
    times = clip()
    assert [predict('clip.mp4', extras=['mask']) for _ in range(2)] == [50, 0]
    assert list(map(float, table('images', 'time'))) == times
    assert table('events', 'track', 'start', 'end', 'best_frame', 'best_time') == ['1 0.4 2.12 30 1.4']
    assert table('objects', 'frame', 'track', 'carried') == [f'{n} 1 {int(n == 20)}' for n in range(10, 40)]
    masks = [read_map(f'out/clip_mask/{n:06}.png') > 0 for n in range(50)]
    assert np.array_equal(masks[20], scene((20, 20, 12, 12))[..., 0] > 128) and not masks[45].any()
    assert len(json.loads(Path('out/objects.json').read_text())['videos'][0]['objects']) == 30
    streamed = list(Predictor(Bright()).stream('clip.mp4'))
    assert all(np.array_equal(frame.mask, mask) for frame, mask in zip(streamed, masks, strict=True))
    assert streamed[45].image[4, 4, 1] > 128 and streamed[45].score > 0.5

    assert predict('clip.mp4', every=0.5) == 6
    assert table('images', 'frame') == ['0', '13', '25', '32', '38', '44'] and len(pictures()) == 7
    assert [float(frame.time) for frame in read_video(Path('out/clip.mp4'))] == [0, 0.52, 1, 1.56, 2.04, 2.52]
    assert table('events', 'first_frame', 'last_frame') == ['13 38']


def test_an_interrupted_video_goes_on_at_its_frame():
    clip()
    with pytest.raises(KeyboardInterrupt):
        predict('clip.mp4', stop_after=30)
    assert 20 <= predict('clip.mp4') <= 24 and predict('clip.mp4', out='fresh') == 50
    assert tables('out') == tables('fresh') and sorted(os.listdir('out')) == sorted(os.listdir('fresh'))


_RANK = """
import os, signal, sys
from mmcos.apis.predict import Wanted, predict
from mmcos.inference import Predictor
from bright import Bright

class Killed(Bright):
    def run(self, *arguments):
        if self.images >= int(sys.argv[1]):
            os.kill(os.getpid(), signal.SIGKILL)
        return super().run(*arguments)

backend = Killed()
summary = predict('model', ['in'], 'out', Wanted(['mask'], True), load=lambda: Predictor(backend))
print(backend.images)
"""


def test_two_processes_share_a_job_and_one_is_killed():
    def launch(*limits):
        env = dict(
            os.environ, WORLD_SIZE='2', PYTHONPATH=os.pathsep.join(map(str, Path(__file__).parents[1:3]))
        )
        runs = [
            subprocess.Popen(
                [sys.executable, '-c', _RANK, limit], env=dict(env, RANK=str(rank)), stdout=subprocess.PIPE
            )
            for rank, limit in enumerate(limits)
        ]
        return [int(run.communicate()[0] or run.returncode) for run in runs]

    card('in/a', range(50))
    card('in/b', range(50))
    assert launch('99', '40') == [50, -9]
    first, second = launch('99', '99')
    assert first == 0 and 10 <= second < 50
    predict('in', out='fresh', extras=['mask'])
    assert tables('out') == tables('fresh') and len(pictures()) == 200
    assert not list(Path('out').glob('.mmcos-run-*'))


def test_the_gallery_shows_the_surest_find_first_and_follows_the_photos():
    for name, level in (('faint', 150), ('sure', 250), ('a/middle', 200), ('none', 0)):
        photo = np.zeros((600, 800, 3), np.uint8)
        photo[400:500, 600:700] = level
        write_image(f'in/{name}.jpg', photo)
    frames = [scene((5, 5, 9, 9), level=level) for level in (0, 140, 140, 175, 140)]
    write_video(Path('in/clip.mp4'), [Frame(pixels, Fraction(n, 10)) for n, pixels in enumerate(frames)])
    predict('in', pictures='none', threshold=50)
    shown = gallery()
    names, links, keys, *_, notes = zip(*shown['finds'])
    assert names == ('sure.jpg', 'a/middle.jpg', 'clip.mp4', 'faint.jpg') and shown['files'] == 5
    assert (links[1], notes[2]) == ('../in/a/middle.jpg', 'at 0.3 s')
    for key, level in zip(keys, (250, 200, 175, 150)):
        close = np.hsplit(read_image(f'out/{shown["pictures"]}/{key}.jpg'), 2)[1]
        assert np.median(close[70:210, 70:210]) == pytest.approx(level, abs=8)
    os.unlink('in/sure.jpg')
    shutil.copy('in/none.jpg', 'in/faint.jpg')
    assert predict('in', pictures='none', threshold=50) == 1
    assert [find[0] for find in gallery()['finds']] == ['a/middle.jpg', 'clip.mp4']
    assert {path.stem for path in Path('out', shown['pictures']).iterdir()} == set(keys[1:3])


def test_another_card_at_the_same_place_does_not_replace_the_first(capsys):
    def shoot(day, width):
        exif = Image.Exif()
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = f'2024:05:{day} 06:30:00'
        Image.fromarray(scene((5, 5, width, 9))).save('card/IMG_1.jpg', exif=exif, quality=100)

    os.mkdir('card')
    for width in (10, 20):  # the same photo, edited
        shoot(17, width)
        assert predict('card') == 1
    assert 'have changed' in capsys.readouterr().err
    shoot(18, 30)
    with pytest.raises(MmcosError, match='folder of its own'):
        predict('card')
    assert table('objects', 'width') == ['20']
    card('undated', [1, 2, 4])
    predict('undated')
    for path in Path('undated').iterdir():
        write_image(path, scene((1, 1, 30, 30)))
    with pytest.raises(MmcosError, match='folder of its own'):
        predict('undated')


def test_no_run_drops_the_rows_of_another_folder(tmp_path, monkeypatch):
    card('ridge', [1, 2])
    card('creek', [4])
    predict('ridge', pictures='none')
    with pytest.raises(MmcosError, match='would lose'):
        predict('creek', pictures='none', threshold=0.7)
    os.unlink('out/images.csv')
    monkeypatch.chdir('creek')
    shutil.copy('../model', '.')
    predict('04.png', out='../out', pictures='none')
    monkeypatch.chdir(tmp_path)
    assert table('folders', 'folder', 'photos') == ['. 1', f'{tmp_path / "ridge"} 2']


def test_a_result_that_a_power_cut_left_empty_is_made_again():
    card('in', [1, 2])
    predict('in')
    Path('out/01.png').write_bytes(b'')
    assert predict('in') == 1 and read_map('out/01.png').any()
