"""Starting right on a machine with a card that does not work, little shared memory, or a worker that dies."""

import os
import signal
from collections import namedtuple
from unittest import mock

import pytest
import torch
from mmseg.registry import TRANSFORMS

from mmcos.apis.train import train
from mmcos.engine import loop
from mmcos.engine.runner import CosRunner
from mmcos.errors import MmcosError
from mmcos.nn import devices
from tests import tiny


def test_a_card_that_runs_no_kernel_gives_way_to_the_cpu_unless_it_was_named(monkeypatch, capsys, request):
    request.addfinalizer(devices._gpu_works.cache_clear)
    allocated = mock.Mock(**{'add_.side_effect': RuntimeError('CUDA error: no kernel image is available')})
    monkeypatch.setattr(torch.cuda, 'is_available', lambda: True)
    monkeypatch.setattr(torch, 'ones', lambda *_, **__: allocated)
    assert devices.choose_device(None) == devices.choose_device(None) == torch.device('cpu')
    assert capsys.readouterr().err.count('no kernel image') == 1
    with pytest.raises(MmcosError, match='no kernel image.*mmcos doctor'):
        devices.choose_device('cuda')


@pytest.mark.parametrize('launcher', ['LOCAL_RANK', 'SLURM_LOCALID'])
def test_each_process_tries_and_takes_its_own_card(launcher, monkeypatch):
    monkeypatch.setenv(launcher, '3')
    monkeypatch.setattr(torch, 'cuda', mock.Mock(device_count=lambda: 2))
    monkeypatch.setattr(torch, 'ones', mock.Mock())
    assert devices.choose_device('cuda') == torch.device('cuda:1')
    torch.ones.assert_called_once_with(1, device='cuda:1')


@pytest.mark.parametrize(
    ('error', 'shown'),
    [
        (torch.OutOfMemoryError(), MmcosError),
        (RuntimeError('CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling cublasCreate'), MmcosError),
        (torch.AcceleratorError('CUDA error: an illegal memory access was encountered'), MmcosError),
        (RuntimeError('shapes cannot be multiplied'), RuntimeError),
    ],
)
def test_only_the_devices_errors_become_one_line(error, shown):
    with pytest.raises(shown), devices.device_errors():
        raise error


@pytest.mark.parametrize('shared_memory', ['ample', 'small', 'full'])
def test_batches_arrive_however_little_shared_memory_there_is(shared_memory, monkeypatch):
    free = 2**26 if shared_memory == 'small' else 2**40
    monkeypatch.setattr(loop.shutil, 'disk_usage', lambda _: namedtuple('usage', 'free')(free))
    if shared_memory == 'full':
        monkeypatch.setattr(torch.UntypedStorage, '_share_fd_cpu_', mock.Mock(side_effect=RuntimeError))
    items = list(torch.arange(8.0).split(2))
    settings = dict(dataset=items, sampler=range(4), batch_size=2, num_workers=1, timeout=60)
    arrived = [item for batch in CosRunner.build_dataloader(settings) for item in batch]
    torch.testing.assert_close(arrived, items)
    assert arrived[0].is_shared() == (shared_memory == 'ample')


def test_a_workers_death_ends_the_run_in_one_line(generated, tmp_path):
    def die_in_a_worker(sample):
        if torch.utils.data.get_worker_info():
            os.kill(os.getpid(), signal.SIGKILL)
        return sample

    TRANSFORMS.register_module('Fatal', force=True, module=lambda: die_in_a_worker)
    cfg = tiny.config(tmp_path, 'plain', generated, {'train_dataloader.num_workers': 1})
    cfg.train_dataloader.dataset.pipeline.append(dict(type='Fatal'))
    with pytest.raises(MmcosError, match='DataLoader worker.*num_workers'):
        train(cfg)


def test_an_onnx_file_never_takes_the_cpu_in_place_of_cuda(tmp_path, monkeypatch):
    from mmcos.inference.onnx_backend import OnnxBackend

    monkeypatch.setattr('onnxruntime.get_available_providers', lambda: ['CUDAExecutionProvider'])
    session = mock.Mock(get_providers=lambda: ['CPUExecutionProvider'])
    monkeypatch.setattr('onnxruntime.InferenceSession', lambda *_: session)
    (tmp_path / 'model.onnx').touch()
    with pytest.raises(MmcosError, match='could not start on cuda'):
        OnnxBackend(tmp_path / 'model.onnx', 'cuda')
