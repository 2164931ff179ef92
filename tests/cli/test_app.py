import csv
import io
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
import zipfile
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import mmcos
from mmcos.cli import main
from mmcos.imaging.reading import read_image

playwright = pytest.importorskip('playwright.sync_api', reason='needs playwright')
expect = playwright.expect
expect.set_options(timeout=90_000)
QUIET = ['--disable-background-networking', '--disable-component-update', '--disable-sync', '--disable-quic']


@contextmanager
def running(folder, *models):
    """The command itself, with Gradio's variables set against it."""
    work, temp = folder / 'work', folder / 'temp'
    work.mkdir(), temp.mkdir()
    with socket.create_server(('127.0.0.1', 0)) as free:
        port = free.getsockname()[1]
    variables = dict(
        PYTHONPATH=str(Path(mmcos.__file__).parents[1]),
        TMPDIR=str(temp),
        GRADIO_ALLOWED_PATHS=str(folder),
        GRADIO_TEMP_DIR=str(work),
        GRADIO_SERVER_NAME='127.0.0.2',
        GRADIO_ROOT_PATH='/elsewhere',
    )
    command = [sys.executable, '-m', 'mmcos', 'app', *map(str, models), '--port', str(port), '--no-fast']
    with (
        (folder / 'errors').open('w') as errors,
        subprocess.Popen(
            command, cwd=work, env=os.environ | variables, stdout=subprocess.PIPE, stderr=errors, text=True
        ) as process,
    ):
        try:
            url = f'http://127.0.0.1:{port}/'
            assert url in process.stdout.readline(), (folder / 'errors').read_text()
            yield SimpleNamespace(url=url, port=port, work=work, temp=temp, models=list(map(str, models)))
        finally:
            process.terminate()
    assert process.returncode == 0
    assert 'Traceback' not in (folder / 'errors').read_text()
    assert not list(temp.glob('mmcos-app-*')) and not list(temp.rglob('*.png'))


@pytest.fixture(scope='module')
def app(trained, tmp_path_factory):
    folder = tmp_path_factory.mktemp('app')
    (folder / 'broken.onnx').write_text('no model')
    with running(folder, trained('nun')[1], trained('drrnet')[1], folder / 'broken.onnx') as server:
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
    """Opens the page as a new visitor, who must ask no other host for anything."""
    pages, asked = [], []

    def open_page(server):
        pages.append(page := browser.new_page(viewport=dict(width=1280, height=1000)))
        page.on('request', lambda request: asked.append(request.url))
        page.goto(server.url)
        expect(page.locator('#status')).to_contain_text('Drop in a photo')
        return page

    yield open_page
    for page in pages:
        page.context.close()
    assert [url for url in asked if not url.startswith(('http://127.0.0.1:', 'data:', 'blob:'))] == []


@pytest.fixture
def scene(generated):
    return next(path for path in sorted(generated.rglob('*.*')) if Image.open(path).mode == 'RGB')


def drop(page, path, says=None):
    page.locator('#upload input[type=file]').set_input_files(path)
    expect(page.locator('#status')).to_contain_text(says or re.compile(f'Found .* in {path.stem}'))


def choose(page, model):
    page.get_by_label('Model', exact=True).click()
    page.get_by_role('option', name=model).click()


def overlay(page):
    return page.locator('#overlay img').first


def download(page):
    with page.expect_download() as started:
        page.get_by_role('button', name='Download the results').click()
    with zipfile.ZipFile(started.value.path()) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def pixels(data):
    return np.asarray(Image.open(io.BytesIO(data)))


def status_of(app, path, body=None, **headers):
    connection = HTTPConnection('127.0.0.1', app.port, timeout=30)
    connection.request('POST' if body else 'GET', path, body, {'Content-Type': 'application/json', **headers})
    with connection.getresponse() as response:
        return response.status


def test_the_download_is_what_predict_writes_for_a_turned_photo(app, visit, scene, turned, tmp_path):
    Image.open(scene).crop((0, 0, 80, 60)).save(photo := tmp_path / 'turned.jpg', **turned(6))
    drop(page := visit(app), photo)
    page.get_by_label('number input for Threshold').fill('45')
    expect(page.locator('#status')).to_contain_text('threshold of 45')
    before = overlay(page).get_attribute('src')
    page.get_by_text('Outlines and specks').click()
    page.get_by_label('number input for Outline').fill('0.1')
    expect(overlay(page)).not_to_have_attribute('src', before)
    files = download(page)

    flags = [
        '--mask',
        '--overlay',
        '--cutout',
        '--restored',
        '--objects',
        '--no-fast',
    ]
    flags += ['--threshold', '45', '--outline', '0.1']
    assert main(['predict', app.models[0], str(photo), '--out', str(tmp_path / 'out'), *flags]) == 0
    assert set(files) == {path.name for path in (tmp_path / 'out').glob('[!.]*')}
    for path in (tmp_path / 'out').glob('*.png'):
        assert np.abs(pixels(files[path.name]) - pixels(path.read_bytes()).astype(int)).mean() < 0.1
    assert pixels(files['turned_mask.png']).shape == (80, 60)
    rows = list(csv.DictReader(io.StringIO(files['objects.csv'].decode('utf-8-sig'))))
    assert {row['file'] for row in rows} == {'turned.jpg'}
    expect(page.locator('#objects tbody tr')).to_have_count(min(len(rows), 20))


def test_darkness_reaches_the_model_and_only_nun_restores(app, visit, scene):
    drop(page := visit(app), scene)
    clean, before = download(page), overlay(page).get_attribute('src')
    page.locator('#low-light').get_by_label('heavy').check()
    expect(overlay(page)).not_to_have_attribute('src', before)
    dark = download(page)
    assert pixels(dark[f'{scene.stem}_degraded.png']).mean() < read_image(scene).mean() / 2
    assert dark[f'{scene.stem}.png'] != clean[f'{scene.stem}.png']

    page.get_by_role('tab', name='Restored').click()
    expect(page.locator('#restored img').first).to_be_visible()
    choose(page, app.models[1])
    expect(page.get_by_role('tab', name='Restored')).to_have_count(0)
    expect(overlay(page)).to_be_visible()


def test_bad_files_get_a_sentence_and_the_page_goes_on(app, visit, scene, tmp_path):
    drop(page := visit(app), scene)
    (tmp_path / 'empty.jpg').touch()
    drop(page, tmp_path / 'empty.jpg', re.compile(r'^\s*empty.jpg cannot be read'))
    expect(overlay(page)).to_be_hidden()
    with (tmp_path / 'huge.png').open('wb') as file:
        file.truncate(51 * 2**20)
    page.locator('#upload input[type=file]').set_input_files(tmp_path / 'huge.png')
    expect(page.get_by_text(re.compile('exceed|too large', re.I)).first).to_be_visible()
    drop(page, scene)
    choose(page, app.models[2])
    expect(page.locator('#status .fault')).to_contain_text('broken.onnx')


def test_visitors_see_only_their_own_results_which_go_when_they_leave(app, visit, scene, tmp_path):
    shutil.copy(scene, other := tmp_path / f'other{scene.suffix}')
    drop(first := visit(app), scene)
    drop(second := visit(app), other)
    assert f'{scene.stem}_mask.png' in download(first) and 'other_mask.png' in download(second)
    shown = Path(overlay(first).get_attribute('src').partition('file=')[2])
    assert shown.is_file()
    first.close()
    deadline = time.monotonic() + 30
    while shown.exists() and time.monotonic() < deadline:
        time.sleep(0.1)
    assert not shown.exists() and not list(app.temp.rglob(other.name))
    assert 'other_mask.png' in download(second)


def test_it_serves_only_its_own_files_to_its_own_page(app):
    assert status_of(app, '/') == 200
    own = next(app.temp.glob('mmcos-app-*'))
    for path in (app.work / 'private.txt', app.temp / 'private.txt', own / '../private.txt'):
        path.write_text('private')
        assert status_of(app, f'/gradio_api/file={path}') == 403
    # Gradio would fetch an address in place of a file. This one is the page's own.
    event = dict(fn_index=0, session_hash='a', data=[dict(path=app.url, meta={'_type': 'gradio.FileData'})])
    assert status_of(app, '/gradio_api/queue/join', json.dumps(event)) == 403
    assert status_of(app, '/gradio_api/deep_link?session_hash=a') == 403
    assert status_of(app, '/', Host='other.invalid') == 403
    assert status_of(app, '/config', Origin='http://other.invalid') == 403


def test_a_name_stays_text():
    from mmcos.app.wording import sentence

    assert '&lt;b&gt;a&amp;b.jpg' in sentence('<b>a&b.jpg')


def test_a_missing_model_is_named_before_the_page_starts(capsys):
    assert main(['app', 'missing.pth']) == 1
    assert 'no checkpoint at missing.pth' in capsys.readouterr().err


@pytest.mark.slow
def test_the_built_in_model_finds_a_real_camouflaged_animal(visit, real_data, tmp_path):
    folder = real_data / 'cod/TestDataset/CAMO'
    photo = next(folder.glob('*/camourflage_00012.jpg'))
    with running(tmp_path) as server:
        drop(page := visit(server), photo)
        found = pixels(download(page)[f'{photo.stem}_mask.png']) > 0
    truth = np.asarray(Image.open(folder / f'GT/{photo.stem}.png').convert('L')) > 127
    assert (found & truth).sum() / (found | truth).sum() > 0.7
