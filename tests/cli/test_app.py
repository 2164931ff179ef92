"""The pages of `mmcos app` and `mmcos review`, served by the commands themselves to a real browser."""

import base64
import csv
import hashlib
import io
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
import zipfile
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from PIL import Image

import mmcos
from mmcos.app.boxing import Boxing
from mmcos.cli import main
from mmcos.folders import DataFolder, all_pairs, read_truth
from mmcos.folders.provenance import provenance_of
from mmcos.imaging.reading import read_image
from mmcos.imaging.writing import write_image
from tests import tiny

playwright = pytest.importorskip('playwright.sync_api', reason='needs playwright')
expect = playwright.expect
expect.set_options(timeout=90_000)
QUIET = ['--disable-background-networking', '--disable-component-update', '--disable-sync', '--disable-quic']
LEFT, RIGHT = np.s_[20:40, 10:30], np.s_[10:50, 90:120]
# Imported by the server: a model named `slow` comes from a pretend hub, which answers once `go` exists.
SLOW_HUB = """
import os, time, huggingface_hub, mmcos
from mmcos.fetching import fetch_weights
def download(*_, **__):
    while not os.path.exists('go'):
        time.sleep(0.05)
    return 'go'
def load(model, load=mmcos.load, **options):
    if 'slow' in model:
        fetch_weights('pretend/backbone')
    return load(model, **options)
huggingface_hub.hf_hub_download, mmcos.load = download, load
"""


def write_model(path, even=128):
    """It marks what is brighter than `even`: each 16 levels are one logit."""
    graph = onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["" : 18]>
        bright (uint8[n, 64, 128, 3] image) => (float[n, 64, 128] logits)
        <int64[1] axis = {{3}}, float even = {{{even}}}, float step = {{16}}> {{
            levels = Cast <to = 1> (image)
            level = ReduceMin <keepdims = 0> (levels, axis)
            above = Sub (level, even)
            logits = Div (above, step)
        }}""")
    onnx.helper.set_model_props(graph, dict(mmcos=json.dumps(dict(size=[64, 128]))))
    onnx.save(graph, path)
    return path


def write_photo(path, left=0, right=0):
    """Two patches of these levels, on dark noise."""
    pixels = np.random.default_rng([left, right]).integers(0, 60, (64, 128, 3), dtype=np.uint8)
    for patch, level in ((LEFT, left), (RIGHT, right)):
        pixels[patch] = np.maximum(pixels[patch], level)
    write_image(path, pixels)
    return path


def mask_of(*patches):
    mask = np.zeros((64, 128), bool)
    for patch in patches:
        mask[patch] = True
    return mask


@contextmanager
def running(folder, *arguments, port=None):
    (temp := folder / 'temp').mkdir(exist_ok=True)
    if not port:
        with socket.create_server(('127.0.0.1', 0)) as free:
            port = free.getsockname()[1]
    variables = dict(PYTHONPATH=str(Path(mmcos.__file__).parents[1]), TMPDIR=str(temp))
    command = [sys.executable, '-m', 'mmcos', *map(str, arguments), '--port', str(port), '--no-fast']
    with (
        (folder / 'errors').open('w') as errors,
        subprocess.Popen(
            command, cwd=folder, env=os.environ | variables, stdout=subprocess.PIPE, stderr=errors, text=True
        ) as process,
    ):
        try:
            url = f'http://127.0.0.1:{port}/'
            assert url in process.stdout.readline(), (folder / 'errors').read_text()
            yield SimpleNamespace(url=url, port=port, folder=folder, process=process)
        finally:
            killed = process.poll() is not None
            process.terminate()
    assert killed or process.returncode == 0
    assert 'Traceback' not in (folder / 'errors').read_text()
    assert not list(temp.glob('mmcos-app-*'))


@pytest.fixture(scope='module')
def app(trained, tmp_path_factory):
    folder = tmp_path_factory.mktemp('app')
    (folder / 'broken.onnx').write_text('no model')
    (folder / 'slow_hub.py').write_text(SLOW_HUB)
    shutil.copy(trained('nun')[1], folder / 'nun.pth')
    names = ['bright.onnx', 'slow.onnx', 'replaced.onnx', 'a_very_long_name_' * 8 + 'one.onnx']
    for name in names:
        write_model(folder / name)
    with running(folder, 'app', *names, 'nun.pth', 'broken.onnx', '--import', 'slow_hub.py') as server:
        yield server


@pytest.fixture(scope='module')
def browser():
    path = (
        shutil.which('chromium') or shutil.which('chromium-browser') or pytest.skip('needs chromium on PATH')
    )
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def visit(browser):
    """Opens a tab of one browser window. No page may fail, or ask another host for anything."""
    context, asked, faults = browser.new_context(viewport=dict(width=1280, height=720)), [], []
    context.on('request', lambda request: asked.append(request.url))
    context.on('weberror', lambda error: faults.append(error.error))

    def open_page(server):
        (page := context.new_page()).goto(server.url)
        expect(page.locator('#status')).not_to_be_empty()
        return page

    yield open_page
    context.close()
    assert faults == []
    assert [url for url in asked if not url.startswith(('http://127.0.0.1:', 'data:', 'blob:'))] == []


@pytest.fixture
def two(tmp_path):
    """Its left patch scores 58.4, and its right one 80.2."""
    return write_photo(tmp_path / 'two.png', 144, 250)


def says(page, text):
    expect(page.locator('#status')).to_contain_text(text)
    expect(page.locator('body')).to_have_attribute('aria-busy', 'false')


def drop(page, path, text=None):
    page.locator('#upload').set_input_files(path)
    says(page, text or f'in {path.name}')


def threshold(page):
    return page.get_by_label('Threshold', exact=True)


def download(page):
    with page.expect_download() as started:
        page.get_by_role('button', name='Download the results').click()
    with zipfile.ZipFile(started.value.path()) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def pixels(data):
    return np.asarray(Image.open(io.BytesIO(data))).astype(int)


def on_screen(page):
    shot = Image.open(io.BytesIO(page.locator('.frame').screenshot()))
    return np.asarray(shot.convert('RGB').resize((128, 64))).astype(int)


def answer(server, path, body=None, **headers):
    connection = HTTPConnection('127.0.0.1', server.port, timeout=30)
    connection.request('POST' if body else 'GET', path, body, {'Content-Type': 'application/json', **headers})
    with connection.getresponse() as response:
        return response.status


def test_the_download_is_what_predict_writes_for_a_turned_photo(app, visit, generated, turned, tmp_path):
    scene = Image.open(next(generated.glob('train/images/*')))
    scene.crop((0, 0, 80, 60)).save(photo := tmp_path / 'turned.jpg', **turned(6))
    (page := visit(app)).get_by_label('nun.pth').check()
    drop(page, photo)
    threshold(page).fill('45')
    page.get_by_text('Outlines and specks').click()
    page.get_by_label('Outline').fill('0.1')
    files = download(page)

    flags = [
        '--mask',
        '--overlay',
        '--cutout',
        '--restored',
        '--objects',
        '--no-fast',
        '--threshold',
        '45',
        '--outline',
        '0.1',
    ]
    assert (
        main(['predict', str(app.folder / 'nun.pth'), str(photo), '--out', str(tmp_path / 'out'), *flags])
        == 0
    )
    assert set(files) - {'settings.json'} == {
        p.name for p in (tmp_path / 'out').glob('[!.]*.*') if p.suffix != '.html'
    }
    for path in (tmp_path / 'out').glob('*.png'):
        assert np.abs(pixels(files[path.name]) - pixels(path.read_bytes())).mean() < 0.1
    assert pixels(files['turned_mask.png']).shape == (80, 60)
    rows = list(csv.DictReader(io.StringIO(files['objects.csv'].decode('utf-8-sig'))))
    assert {row['file'] for row in rows} == {'turned.jpg'}
    expect(page.locator('#objects tbody tr')).to_have_count(min(len(rows), 20))

    page.get_by_label('Restored').check()
    expect(page.locator('#note')).to_contain_text('restored')
    page.get_by_label('bright.onnx').check()
    expect(page.get_by_label('Restored')).to_be_hidden()
    expect(page.get_by_label('Overlay')).to_be_checked()


def test_the_whole_overlay_shows_with_what_is_just_under_the_threshold(app, visit, two):
    drop(page := visit(app), two, 'Found 2 objects')
    red, green, _ = on_screen(page).transpose(2, 0, 1)
    assert green[30, 20] - red[30, 20] > 50 and green[30, 105] - red[30, 105] > 50
    threshold(page).fill('60')
    says(page, 'Found 1 object in')
    red, green, blue = on_screen(page).transpose(2, 0, 1)
    assert (
        abs(green[30, 20] - red[30, 20]) < 10 and red[20, 20] - blue[20, 20] > 100
    )  # a yellow line, no tint

    page.get_by_label('Cut-out').check()
    expect(page.locator('#note')).to_contain_text('alone')
    cutout = pixels(base64.b64decode(page.locator('#picture').get_attribute('src').partition(',')[2]))
    assert np.array_equal(cutout[..., 3] > 0, mask_of(RIGHT))


def test_a_download_pressed_at_once_has_the_newest_settings_and_records_them(app, visit, two):
    drop(page := visit(app), two)
    held = []
    page.route('**/show', lambda route: held.append(route), times=1)
    with page.expect_request('**/show'):
        threshold(page).fill('60')
    page.get_by_label('Darkness').select_option('heavy')
    with page.expect_download() as started:
        page.get_by_role('button', name='Download the results').click()
        held[0].continue_()
    with zipfile.ZipFile(started.value.path()) as archive:
        settings = json.loads(archive.read('settings.json'))
        assert pixels(archive.read('two_degraded.png')).mean() < read_image(two).mean() / 2
        assert not pixels(archive.read('two_mask.png')).any()
    says(page, 'Found no object in two.png at a threshold of 60')
    assert (settings['threshold'], settings['degradations']) == (60, {'low-light': 'heavy'})
    assert (
        settings['model_sha256'] == hashlib.sha256((app.folder / settings['model']).read_bytes()).hexdigest()
    )


def test_work_shows_wherever_the_page_is_scrolled_and_seven_tabs_wait_their_turn(app, visit, two):
    pages = [visit(app) for _ in range(7)]
    first, *others = pages
    first.set_viewport_size(dict(width=390, height=400))
    drop(first, two)
    first.get_by_label('slow.onnx').check()
    expect(first.locator('#work')).to_contain_text('Downloading pretend/backbone')
    expect(first.locator('#work')).to_be_visible()
    expect(first.locator('#work')).to_be_in_viewport()
    assert first.evaluate('scrollY') > 400
    expect(first.locator('.frame')).to_have_css('opacity', '0.35')
    for page in others:
        page.get_by_label('slow.onnx').check()
        page.locator('#upload').set_input_files(two)
    (app.folder / 'go').touch()
    for page in pages:
        says(page, 'Found 2 objects in two.png')


def test_it_recovers_from_a_cut_and_from_a_server_that_forgot_the_photo(app, visit, two):
    page = visit(app)
    with page.expect_request('**/show') as shown:
        drop(page, two)
    page.context.set_offline(True)
    threshold(page).fill('60')
    expect(page.locator('#lost')).to_contain_text('keeps trying')
    leaving = json.dumps(dict(visit=shown.value.post_data_json['visit']))
    assert answer(app, '/leave', leaving, Origin=app.url[:-1]) == 200
    with page.expect_request('**/take?*'):
        page.context.set_offline(False)
    says(page, 'Found 1 object in')
    expect(page.locator('#lost')).to_be_hidden()


def test_any_number_may_be_typed_and_what_the_size_removes_is_said(app, visit, two):
    drop(page := visit(app), two)
    page.get_by_text('Outlines and specks').click()
    area = page.get_by_label('Smallest object')
    for field, typed, text in (
        (threshold(page), '0.35', 'threshold of 44.5 (a probability of 0.35)'),
        (threshold(page), '250', 'threshold of 99.9'),
        (threshold(page), '4', 'threshold of 10.'),
        (threshold(page), '-3', 'threshold of 50'),
        (area, '500', '500 px, removed 1 object.'),
        (area, '-1', 'Found 2 objects'),
        (area, '1e9', 'removed 2 objects'),
    ):
        field.fill(typed)
        says(page, text)


def test_a_replaced_model_answers_with_its_new_weights(app, visit, two):
    (page := visit(app)).get_by_label('replaced.onnx').check()
    drop(page, two, 'Found 2 objects')
    write_model(app.folder / 'replaced.onnx', even=200)
    threshold(page).fill('51')
    says(page, 'Found 1 object in two.png at a threshold of 51')


def test_it_fits_a_narrow_window_and_needs_no_mouse(app, visit, two):
    (page := visit(app)).set_viewport_size(dict(width=390, height=800))
    with page.expect_file_chooser() as chooser:
        page.wait_for_timeout(200)  # until the browser hands file dialogs over
        page.keyboard.press('Tab')
        page.keyboard.press('Enter')
    chooser.value.set_files(two)
    says(page, 'Found 2 objects')
    cut = 'one => one.scrollWidth > one.clientWidth'
    assert not page.locator('html').evaluate(cut) and not page.get_by_text('one.onnx').evaluate(cut)
    for key in ('Tab', 'Tab', 'End'):  # past the views, to the handle
        page.keyboard.press(key)
    assert np.ptp(on_screen(page)[30, 105]) < 10  # the photo, with no tint


def test_bad_files_get_a_sentence_and_the_page_goes_on(app, visit, two, tmp_path):
    drop(page := visit(app), two)
    (tmp_path / 'a&amp;b.jpg').touch()
    drop(page, tmp_path / 'a&amp;b.jpg', re.compile('^a&amp;b.jpg cannot be read'))
    expect(page.locator('#picture')).to_be_hidden()
    with (tmp_path / 'huge.png').open('wb') as file:
        file.truncate(51 * 2**20)
    drop(page, tmp_path / 'huge.png', 'too large')
    drop(page, two)
    page.get_by_label('broken.onnx').check()
    expect(page.locator('#status.fault')).to_contain_text('broken.onnx')


def test_it_answers_only_its_own_page_and_keeps_no_photo_of_a_tab_that_left(app, visit, two):
    page, own = visit(app), app.url[:-1]
    with page.expect_request('**/pack') as packed:
        drop(page, two)
        download(page)
    assert not list((app.folder / 'temp').rglob('*.png'))
    page.goto('about:blank')
    again = dict(data=packed.value.post_data_json, headers={'Origin': own})
    assert any(page.request.post(f'{own}/pack', **again).body() == b'null' for _ in range(100))

    assert answer(app, '/') == answer(app, '/begin', '{}', Origin=own) == 200
    for path in ('/bright.onnx', '/../server.py', f'/{app.folder}/bright.onnx', '/begin'):
        assert answer(app, path, Origin=own) == 403
    assert answer(app, '/', Host='other.invalid') == answer(app, '/begin', '{}') == 403
    assert answer(app, '/begin', '{}', Origin='http://other.invalid') == 403
    assert answer(app, '/begin', '{}', Host='other.invalid', Origin='http://other.invalid') == 403


def test_a_stop_lets_the_work_in_hand_end(visit, two, tmp_path):
    (tmp_path / 'slow_hub.py').write_text(SLOW_HUB)
    with running(tmp_path, 'app', write_model(tmp_path / 'slow.onnx'), '--import', 'slow_hub.py') as server:
        (page := visit(server)).locator('#upload').set_input_files(two)
        expect(page.locator('#work')).to_contain_text('Downloading')
        server.process.terminate()
        expect(page.locator('#work')).to_contain_text('Looking at')  # it takes no more calls
        (tmp_path / 'go').touch()
        says(page, 'Found 2 objects')
        assert server.process.wait() == 0


def test_mistakes_are_named_before_a_page_starts(app, two, tmp_path, capsys):
    model, photos = str(app.folder / 'bright.onnx'), write_photo(tmp_path / 'photos/a.png').parent
    other = write_photo(tmp_path / 'other/b.png').parent
    for arguments, text in (
        (['app', 'missing.pth'], 'no checkpoint at missing.pth'),
        (['app', model, '--port', app.port], 'may be in use'),
        (['review', model, tmp_path / 'none', '--out', tmp_path / 'new'], 'does not exist'),
        (['review', model, photos, '--out', photos / 'new'], 'lies among the data'),
        (['review', model, photos, '--out', other], 'Name a new folder'),
    ):
        assert main(list(map(str, arguments))) == 1
        assert text in capsys.readouterr().err


def at(page, x, y):
    """Where a pixel of the photo is in the window."""
    frame = page.locator('#marks').bounding_box()
    return frame['x'] + frame['width'] * x / 128, frame['y'] + frame['height'] * y / 64


def draw_box(page, start, end):
    page.mouse.move(*at(page, *start))
    page.mouse.down()
    page.mouse.move(*at(page, *end), steps=2)
    page.mouse.up()


def press(page, key, then):
    page.keyboard.press(key)
    says(page, then)


def test_a_folder_is_reviewed_through_a_kill_and_trains_a_model(visit, tmp_path, capsys):
    # In the order of their distance from the threshold of 60, which the level 148 scores.
    levels = {
        'faint': (144, 0),
        'a/wrong': (170, 0),
        'b/wrong': (180, 185),
        'later': (200, 0),
        'ring': (0, 250),
    }
    for name, (left, right) in levels.items():
        write_photo(tmp_path / f'photos/{name}.png', left, right)
    ring = read_image(tmp_path / 'photos/ring.png')
    ring[20:30, 100:110] = 0
    write_image(tmp_path / 'photos/ring.png', ring)
    shutil.copy(tmp_path / 'photos/ring.png', tmp_path / 'photos/z.png')
    (tmp_path / 'photos/broken.jpg').write_text('no photo')
    (tmp_path / 'transformers.py').write_text('raise ImportError')  # so that SAM is never fetched
    write_model(tmp_path / 'bright.onnx')
    command = ['review', tmp_path / 'bright.onnx', 'photos', '--out', 'data', '--threshold', '60']

    with running(tmp_path, *command) as server:
        expect((page := visit(server)).locator('#progress')).to_contain_text('5 to go · 1 unreadable')
        page.reload()  # now that all are scored
        says(page, 'faint.png: no object')
        draw_box(page, (34, 44), (6, 16))
        says(page, 'faint.png: 1 object')
        page.route('**/next', lambda route: None, times=1)  # the next two are here already
        press(page, 'a', 'a/wrong.png: 1 object')
        press(page, 'a', 'b/wrong.png')
        press(page, 'u', 'a/wrong.png')
        assert len(list(tmp_path.glob('data/*/*.png'))) == 2
        press(page, 'n', 'b/wrong.png: 2 objects')
        page.reload()
        says(page, 'b/wrong.png: 2 objects')
        page.mouse.click(*at(page, 105, 30))
        says(page, '1 object')
        press(page, 'Control+z', '2 objects')
        page.mouse.click(*at(page, 20, 30))
        press(page, 'a', 'later.png')
        press(page, 's', re.compile('(ring|z).png'))
        server.process.kill()
        server.process.wait()
    assert list(tmp_path.glob('data/.mmcos-unfinished-*'))
    page.keyboard.press('a')
    expect(page.locator('#lost')).to_be_visible()
    with running(tmp_path, *command, port=server.port) as server:
        says(page, 'later.png')
        page.close()
        says(page := visit(server), 'later.png (skipped before)')
        expect(page.locator('#progress')).to_have_text(
            re.compile('^4 saved · 0 to go · 1 skipped · 1 unreadable')
        )
        draw_box(page, (50.5, 5.5), (59.5, 14.5))
        says(page, 'No outline was found')
        press(page, 'a', 'No photo is left')
        expect(page.locator('#commands')).to_contain_text('mmcos train --data-root data')

    assert not list(tmp_path.glob('data/.mmcos-unfinished-*'))
    assert str(tmp_path) not in (tmp_path / 'data/provenance.jsonl').read_text()
    pairs = all_pairs(DataFolder(tmp_path / 'data').sets('train'))
    records = provenance_of(pair.image for pair in pairs)
    expected = {
        'faint': mask_of(LEFT),
        'a/wrong': mask_of(),
        'b/wrong': mask_of(RIGHT),
        'later': mask_of(LEFT, np.s_[5:15, 50:60]),
        'ring': ring.min(2) > 128,
    }
    assert len(pairs) == len(expected)
    for name, mask in expected.items():
        content = (tmp_path / f'photos/{name}.png').read_bytes()
        (pair,) = (pair for pair in pairs if pair.image.read_bytes() == content)
        assert (read_truth(pair) != mask).sum() <= 80 * (name == 'faint'), (
            name
        )  # a crop is resized, which blurs
        assert records[pair.image][:2] == ('bright.onnx' if mask.any() else '', True)

    data, run = str(tmp_path / 'data'), tmp_path / 'run'
    config = tiny.write_config(tmp_path, 'plain', data, train_cfg=dict(max_iters=2, val_interval=2))
    assert main(['train', str(config), '--data-root', data, '--work-dir', str(run)]) == 0
    assert mmcos.load(run / 'model.pth', fast=False)(ring).mask.shape == (64, 128)
    options = ['--false-alarms', '0.5', '--curve', str(tmp_path / 'curve.png')]
    assert main(['calibrate', str(tmp_path / 'bright.onnx'), data, *options]) == 0
    assert 'of 4 photos with an object' in capsys.readouterr().out


def test_sam_outlines_boxes_where_it_is_installed_and_sees_a_photo_once(two):
    seen, photo = [], read_image(two)
    boxing = Boxing(None, 'own', None)
    boxing._sam = SimpleNamespace(encode=seen.append, outline=lambda _, box: mask_of(LEFT))
    for _ in range(2):
        mask, model = boxing.outline('two', photo, (0, 0, 50, 50))
    assert np.array_equal(mask, mask_of(LEFT)) and 'sam2' in model and len(seen) == 1


@pytest.mark.slow
def test_the_built_in_model_finds_a_real_camouflaged_animal(visit, real_data, tmp_path):
    folder = real_data / 'cod/TestDataset/CAMO'
    photo = next(folder.glob('*/camourflage_00012.jpg'))
    with running(tmp_path, 'app') as server:
        drop(page := visit(server), photo)
        expect(page.locator('#terms')).to_contain_text('non-commercial')
        found = pixels(download(page)[f'{photo.stem}_mask.png']) > 0
    truth = np.asarray(Image.open(folder / f'GT/{photo.stem}.png').convert('L')) > 127
    assert (found & truth).sum() / (found | truth).sum() > 0.7


def test_a_model_is_freed_by_the_main_thread_as_python_aborts_otherwise(monkeypatch):
    from werkzeug.serving import BaseWSGIServer

    from mmcos.app.server import serve

    freed_by, close = [], BaseWSGIServer.server_close

    class Model:
        def __del__(self):
            freed_by.append(threading.current_thread())

    monkeypatch.setattr(signal, 'signal', lambda *_: None)
    monkeypatch.setattr(BaseWSGIServer, 'server_close', lambda server: (close(server), time.sleep(0.1)))
    serve(page='app', calls={'predict': Model()}, port=None, work=lambda: None)
    assert freed_by == [threading.main_thread()]
