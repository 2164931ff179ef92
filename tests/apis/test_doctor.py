import pytest
import torch

from mmcos.apis import doctor
from mmcos.cli import main
from mmcos.nn.fast import FastPath
from tests import replaying


@pytest.fixture(autouse=True)
def small_model(tmp_path, monkeypatch):
    monkeypatch.setattr(doctor, '_model', lambda: replaying.build(tmp_path))
    monkeypatch.setattr(doctor, 'release_memory', lambda: None)
    monkeypatch.setattr('mmcos.nn.fast.cpu_has_bf16', lambda: False)
    monkeypatch.setattr('mmcos.nn.fast.cpu_has_int8', lambda: False)


def test_a_sound_machine_gets_its_versions_its_path_and_its_speed(capsys):
    assert main(['doctor']) == 0
    report = capsys.readouterr().out
    assert all(words in report for words in ('torch 2.', 'Device: cpu', 'Path: in fp32', 'speed-up', 'Peak'))


def test_a_fast_path_that_computes_something_else_is_named(monkeypatch, capsys):
    monkeypatch.setattr(FastPath, 'lay_out_images', lambda path, x: torch.flip(x, [2]) if path.tuned else x)
    assert main(['doctor']) == 1
    assert 'maps. Use --no-fast' in capsys.readouterr().err
