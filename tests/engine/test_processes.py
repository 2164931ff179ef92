"""Whole processes: kills, several ranks, and mmseg's own tools."""

import json
import os
import random
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import mmseg
import pytest
import torch

from mmcos.apis import test as testing
from mmcos.apis.run_config import load_config
from mmcos.apis.train import train
from mmcos.runs.run_folder import resumable_checkpoints
from tests import tiny

pytestmark = pytest.mark.slow


def wait_for(condition, process):
    deadline = time.monotonic() + 120
    while not condition():
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.0005)


def test_a_run_killed_twenty_times_ends_like_an_unbroken_one(generated, tmp_path):
    hooks = dict(checkpoint=dict(interval=1, max_keep_ckpts=1))
    config = tiny.write_config(
        tmp_path, 'plain', generated, train_cfg=dict(max_iters=200, val_interval=5), default_hooks=hooks
    )
    command = [tiny.REPO / 'tools/train.py', config, '--resume', '--work-dir']
    folder, rng = tmp_path / 'killed', random.Random(0)

    def newest():
        return max(resumable_checkpoints(folder), default=0)

    during_a_save = 0
    for kill in range(20):
        start = newest()
        process = subprocess.Popen([sys.executable, *command, folder], stdout=subprocess.DEVNULL)
        try:
            wait_for(lambda start=start: newest() > start, process)
            assert not list(folder.glob('earlier_*'))  # it went on, and did not start again
            if kill % 2:
                wait_for(lambda: any(folder.glob('.iter_*.partial.pth')), process)
            else:
                time.sleep(rng.uniform(0, 0.15))
        finally:
            process.send_signal(signal.SIGKILL)
            process.wait()
        during_a_save += any(folder.glob('.*.partial.pth'))
    assert during_a_save >= 3
    for work_dir in (folder, tmp_path / 'whole'):
        assert tiny.run_python(*command, work_dir).returncode == 0
    assert all(
        tiny.same_weights(folder / name, tmp_path / 'whole' / name) for name in ('iter_200.pth', 'model.pth')
    )


def free_port():
    with socket.socket() as probe:
        probe.bind(('127.0.0.1', 0))
        return probe.getsockname()[1]


def launch(script, *arguments, cwd, **nodes):
    settings = (
        dict(PYTHON=sys.executable, PORT=free_port(), GLOO_SOCKET_IFNAME='lo', OMP_NUM_THREADS=1) | nodes
    )
    settings = {name: str(value) for name, value in settings.items()}
    command = ['bash', tiny.REPO / 'tools' / script, *map(str, arguments)]
    result = subprocess.run(
        command, env={**os.environ, **settings}, cwd=cwd, capture_output=True, text=True, timeout=300
    )
    assert result.returncode == 0, result.stderr


DUMP_HOOK = """
import torch
from mmengine.hooks import Hook
from mmseg.registry import HOOKS

@HOOKS.register_module()
class Dump(Hook):
    def after_train(self, runner):
        torch.save(list(runner.model.parameters()), f'rank{runner.rank}.pth')
"""


@pytest.mark.parametrize('kind', ['nun', 'drrnet'])
def test_two_processes_agree_with_each_other_and_with_one(kind, generated, tmp_path):
    (tmp_path / 'dump.py').write_text(DUMP_HOOK)
    extra = dict(
        custom_imports=dict(imports=['dump']), custom_hooks=[dict(type='Dump')], total_batch_size=8, fast=True
    )
    launch(
        'dist_train.sh',
        tiny.write_config(tmp_path, kind, generated, **extra),
        2,
        '--work-dir',
        'run',
        cwd=tmp_path,
    )
    first, second = (torch.load(tmp_path / f'rank{rank}.pth') for rank in (0, 1))
    assert all(map(torch.equal, first, second))

    config, model = tiny.write_config(tmp_path, kind, generated), tmp_path / 'run/model.pth'
    launch('dist_test.sh', config, model, 2, '--work-dir', 'two', cwd=tmp_path)
    (two,) = json.loads((tmp_path / 'two/metrics.json').read_text()).values()
    (one,) = testing.test(load_config(config, work_dir=tmp_path / 'one'), model).values()
    assert one['images'] == 5 and two == pytest.approx(one, abs=1e-4)
    pages = [(tmp_path / run / 'test_report.html').read_text() for run in ('one', 'two')]
    shown = [re.findall(r'<figcaption>(\S+)', page) for page in pages]
    assert shown[0] == shown[1] and len(shown[0]) == 5
    assert len((tmp_path / 'two/test_images.csv').read_text().splitlines()) == 1 + 5


def test_two_nodes_learn_what_one_process_learns_from_the_whole_batch(generated, tmp_path):
    # Each update sees all eight images, and no augmentation, so their order and their seeds cannot matter.
    root = shutil.copytree(generated, tmp_path / 'data')
    for folder in ('images', 'masks'):
        for path in sorted((root / 'train' / folder).iterdir())[8:]:
            path.unlink()
    steps = [dict(type=name) for name in ('LoadImage', 'LoadMask')] + [
        dict(type='ResizeInput', size=(64, 64))
    ]
    dataset = dict(val_fraction=0, pipeline=[*steps, dict(type='PackInputs')])
    settings = dict(
        allow_mismatch=True,
        total_batch_size=8,
        param_scheduler=None,
        optim_wrapper=dict(optimizer=dict(_delete_=True, type='SGD', lr=0.1), clip_grad=dict(max_norm=0.5)),
    )
    config = tiny.write_config(
        tmp_path, 'plain', root, train_dataloader=dict(batch_size=2, dataset=dataset), **settings
    )
    options = ['--cfg-options', 'model.shared_norms=True']
    port = free_port()

    def node(rank):
        launch(
            'dist_train.sh',
            config,
            1,
            '--work-dir',
            'two',
            *options,
            cwd=tmp_path,
            PORT=port,
            NNODES=2,
            NODE_RANK=rank,
        )

    with ThreadPoolExecutor() as pool:
        list(pool.map(node, (0, 1)))
    whole = {'model.shared_norms': True, 'train_dataloader.batch_size': 8, 'train_cfg.max_iters': 3}
    one = train(load_config(config, whole, tmp_path / 'one'))
    torch.testing.assert_close(tiny.weights(tmp_path / 'two/model.pth'), tiny.weights(one), atol=1e-4, rtol=0)
    assert not torch.allclose(
        *(tiny.weights(path)['backbone.conv1.weight'] for path in (one, one.with_name('iter_2.pth'))),
        atol=3e-4,
    )


def test_mmsegs_own_tools_train_resume_and_test(generated, tmp_path):
    tools = Path(mmseg.__file__).parent / '.mim/tools'
    config, folder = tiny.write_config(tmp_path, 'nun', generated), tmp_path / 'run'
    for arguments in (
        [tools / 'train.py', config, '--cfg-options', 'train_cfg.max_iters=2'],
        [tools / 'train.py', config, '--resume'],
        [tools / 'test.py', config, folder / 'model.pth', '--out', tmp_path / 'maps', '--tta'],
    ):
        result = tiny.run_python(*arguments, '--work-dir', folder)
        assert result.returncode == 0, result.stderr
    assert list(resumable_checkpoints(folder)) == [2, 4, 6] and len(list(tmp_path.glob('maps/*/*.png'))) == 5
