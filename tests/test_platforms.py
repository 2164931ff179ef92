"""Other systems and other installs than the one that runs the tests."""

import csv
import os
import shutil
import subprocess
import sys
import venv
from fractions import Fraction

import mmengine.device
import numpy as np
import pytest
import torch
from PIL import Image

import mmcos
from mmcos.apis.train import train
from mmcos.cli import main
from mmcos.errors import MmcosError
from mmcos.imaging.reading import read_image
from mmcos.imaging.video import Frame, read_video, write_video
from mmcos.models import TimmEncoder
from tests import tiny

ONNX_LIST = tiny.REPO / 'requirements/onnx.txt'
TWO_STEPS = dict(max_iters=2, val_interval=2)
OWN_TRANSFORM = """
import multiprocessing
from pathlib import Path

from mmseg.registry import TRANSFORMS


@TRANSFORMS.register_module()
class NoteProcess:
    def __call__(self, sample):
        Path(__file__).with_name('worker' if multiprocessing.parent_process() else 'parent').touch()
        Path(__file__).with_name(multiprocessing.get_start_method() + '.started').touch()
        return sample
"""


def test_a_mac_trains_on_its_cpu(generated, tmp_path, monkeypatch):
    monkeypatch.setattr('mmengine.device.utils.DEVICE', 'mps')
    assert mmengine.device.get_device() == 'mps'
    weights = tiny.weights(train(tiny.config(tmp_path, 'plain', generated, train_cfg=TWO_STEPS)))
    assert mmengine.device.get_device() == 'cpu'
    assert {tensor.device for tensor in weights.values()} == {torch.device('cpu')}


def test_another_mmcv_gets_one_line(trained, generated, tmp_path):
    code = "import sys, mmcos, mmcv; mmcv.__version__ = '2.2.0'\nfrom mmcos.cli import main; sys.exit(main())"
    photos = generated / 'test/images'
    done = tiny.run_python('-c', code, 'predict', trained('plain')[1], photos, '--out', tmp_path)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1 and 'mmcv 2.2.0' in line and 'pip install mmcv-lite==2.1.0' in line


@pytest.mark.skipif(sys.platform != 'linux', reason='hides a library as Linux finds it')
def test_a_slim_container_gets_one_line(generated, tmp_path, monkeypatch):
    (tmp_path / 'libGL.so.1').touch()
    monkeypatch.setenv('LD_LIBRARY_PATH', str(tmp_path))
    done = tiny.run_python('-m', 'mmcos', 'check-data', generated, cwd=tmp_path)
    if done.returncode == 0:
        pytest.skip('this OpenCV is the headless one')
    (line,) = done.stderr.splitlines()
    assert 'libGL.so.1' in line and 'apt-get install libgl1' in line


def test_a_notebooks_plotting_backend_is_dropped_only_where_it_is_absent(monkeypatch):
    code = "import os, mmcos; print(os.environ.get('MPLBACKEND'))"
    for backend, kept in (('module://absent_inline.backend', False), ('module://matplotlib.x', True)):
        monkeypatch.setenv('MPLBACKEND', backend)
        assert tiny.run_python('-c', code).stdout.strip() == (backend if kept else 'None')


@pytest.mark.parametrize('name', ['photo.jpg', 'scan.tif', 'model.pth', 'resnet10t.safetensors'])
def test_a_git_lfs_pointer_is_named(tmp_path, name):
    path = tmp_path / name
    path.write_text(f'version https://git-lfs.github.com/spec/v1\noid sha256:{"0" * 64}\nsize 12345\n')
    readers = {'.pth': mmcos.load, '.safetensors': lambda _: TimmEncoder('resnet10t', path).init_weights()}
    with pytest.raises(MmcosError, match=f'{name} is a Git LFS pointer.*git lfs pull'):
        readers.get(path.suffix, read_image)(path)


@pytest.mark.slow
def test_spawned_workers_find_a_transform_beside_the_config(generated, tmp_path):
    folder = tmp_path / 'project'
    folder.mkdir()
    (folder / 'own_transform.py').write_text(OWN_TRANSFORM)
    config = tiny.write_config(
        folder,
        'plain',
        generated,
        custom_imports=dict(imports=['own_transform']),
        env_cfg=dict(mp_cfg=dict(mp_start_method='spawn')),
        train_cfg=TWO_STEPS,
        train_dataloader=dict(batch_size=2, num_workers=1),
    )
    with config.open('a') as file:
        file.write("_base_.train_dataloader.dataset.pipeline.insert(1, dict(type='NoteProcess'))\n")
    done = tiny.run_python('-m', 'mmcos', 'train', config, '--work-dir', 'run', cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert (tmp_path / 'run/model.pth').exists() and (folder / 'worker').exists()
    assert [path.stem for path in folder.glob('*.started')] == ['spawn']


def test_the_onnx_list_has_the_minimums_of_the_full_install():
    full = (tiny.REPO / 'pyproject.toml').read_text()
    listed = [line for line in ONNX_LIST.read_text().splitlines() if not line.startswith('#')]
    assert listed and not [line for line in listed if f'"{line.removesuffix("-headless")}"' not in full]


@pytest.fixture(scope='module')
def without_torch(tmp_path_factory):
    """Runs a program of a new environment, which is installed as the manual says."""
    root = tmp_path_factory.mktemp('without_torch')
    environment = {name: value for name, value in os.environ.items() if name != 'PYTHONPATH'}
    # A copy, because pip builds inside the source.
    shutil.copytree(
        tiny.REPO, root / 'source', ignore=shutil.ignore_patterns('.*', 'build', 'data', 'work_dirs')
    )
    venv.create(root / 'env', symlinks=True)
    pip = [sys.executable, '-m', 'pip', '--python', root / 'env/bin/python', 'install', '-q', '--no-compile']
    for what in (['-r', ONNX_LIST], ['--no-deps', root / 'source']):
        subprocess.run([*pip, *what], check=True, env=environment, timeout=900)

    def run(program, *arguments):
        command = [root / 'env/bin' / program, *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, cwd=root, env=environment, timeout=600)

    yield run
    shutil.rmtree(root)


@pytest.fixture(scope='module')
def exported(trained, tmp_path_factory):
    path = tmp_path_factory.mktemp('exported') / 'model.onnx'
    assert main(['export', str(trained('plain')[1]), str(path)]) == 0
    return path


def rows(path):
    with path.open(encoding='utf-8-sig', newline='') as file:
        return list(csv.DictReader(file))


@pytest.mark.slow
@pytest.mark.parametrize('tile', ['--no-tile', '--tile'])
def test_onnx_without_torch_matches_the_checkpoint(
    tile, without_torch, exported, trained, generated, tmp_path
):
    photos = shutil.copytree(generated / 'test/images', tmp_path / 'photos')
    pixels = [read_image(path) for path in sorted(photos.iterdir())]
    write_video(photos / 'clip.mp4', [Frame(one, Fraction(index, 5)) for index, one in enumerate(pixels)])
    Image.fromarray(pixels[0]).save(photos / 'phone.heic')
    Image.fromarray(pixels[1]).save(photos / 'scan.tif', compression='tiff_lzw')
    ours, theirs = tmp_path / 'onnx', tmp_path / 'torch'
    options = [str(photos), tile, '--objects', '--no-fast', '--out']
    assert main(['predict', str(trained('plain')[1]), *options, str(theirs)]) == 0
    done = without_torch('mmcos', 'predict', exported, *options, ours)
    assert done.returncode == 0, done.stderr

    maps = [np.stack([read_image(path) for path in sorted(out.glob('*.png'))]) for out in (ours, theirs)]
    assert len(maps[0]) == len(pixels) + 2 and np.ptp(maps[1]) > 20
    np.testing.assert_allclose(maps[0].astype(int), maps[1], atol=1)
    for table, column, margin in (('images.csv', 'score', 1 / 255), ('objects.csv', 'area', 2)):
        values = [[float(row[column]) for row in rows(out / table)] for out in (ours, theirs)]
        assert len(values[0]) > len(pixels)
        np.testing.assert_allclose(*values, atol=margin)
    clips = [np.stack([frame.pixels for frame in read_video(out / 'clip.mp4')]) for out in (ours, theirs)]
    assert len(clips[0]) == len(pixels) and np.abs(clips[0].astype(int) - clips[1]).mean() < 1


@pytest.mark.slow
def test_python_and_calibrate_work_without_torch(without_torch, exported, generated, tmp_path):
    for package in ('torch', 'mmengine', 'mmcv', 'mmseg'):
        assert f"No module named '{package}'" in without_torch('python', '-c', f'import {package}').stderr
    code = 'import sys, mmcos; print(mmcos.load(sys.argv[1])(sys.argv[2]).mask.shape)'
    photo = next((generated / 'test/images').iterdir())
    assert without_torch('python', '-c', code, exported, photo).stdout == '(80, 80)\n'

    data = shutil.copytree(generated, tmp_path / 'data')
    for mask in sorted((data / 'test/masks').iterdir())[:3]:
        Image.new('L', (80, 80)).save(mask)
    curve = tmp_path / 'out/curve.png'
    done = without_torch('mmcos', 'calibrate', exported, data, '--false-alarms', 0.5, '--curve', curve)
    assert 'of 3 photos with no object' in done.stdout and curve.exists(), done.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    'command',
    [
        'predict {checkpoint} {data}/test/images --out maps',
        'predict camouflage {data}/test/images --out maps',
        'calibrate {checkpoint} {data}',
        'export {checkpoint} model.onnx',
        'test {checkpoint} --data-root {data}',
        'train nun_tiny_demo --data-root {data}',
        'robustness {checkpoint} --data-root {data} --out robustness',
        'demo',
    ],
)
def test_what_needs_the_full_install_gets_one_line(command, without_torch, trained, generated):
    words = [word.format(checkpoint=trained('plain')[1], data=generated) for word in command.split()]
    done = without_torch('mmcos', *words)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1 and 'which is not installed' in line and line.endswith('pip install .')
