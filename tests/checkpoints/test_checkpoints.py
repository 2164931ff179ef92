"""Checkpoints that are damaged, foreign or hostile."""

import pickle
import sys
from pathlib import Path

import pytest
import torch

import mmcos
from mmcos.apis.train import train
from mmcos.cli import main
from mmcos.errors import MmcosError
from tests import tiny


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def edited(source, path, edit):
    checkpoint = torch.load(source, weights_only=True)
    edit(checkpoint)
    torch.save(checkpoint, path)
    return path


DAMAGE = {
    'cut off': lambda good, path: path.write_bytes(good.read_bytes()[:-500]),
    'empty': lambda good, path: path.touch(),
    'absent': lambda good, path: None,
    'text': lambda good, path: path.write_text('<html>Not found</html>'),
    'a list': lambda good, path: torch.save([1, 2], path),
    'foreign': lambda good, path: torch.save({'fc.weight': torch.ones(2)}, path),
    'a weight missing': lambda good, path: edited(good, path, lambda c: c['state_dict'].popitem()),
    'not finite': lambda good, path: edited(
        good, path, lambda c: c['state_dict']['backbone.conv1.weight'].div_(0)
    ),
    'a later format': lambda good, path: edited(good, path, lambda c: c['meta']['mmcos'].update(format=99)),
    'odd metadata': lambda good, path: edited(
        good, path, lambda c: c.update(meta='x', state_dict={'a': torch.ones(1)})
    ),
    'pickled code': lambda good, path: torch.save({'state_dict': Touch(path.with_name('ran'))}, path),
}


@pytest.mark.parametrize('damage', DAMAGE)
@pytest.mark.parametrize('command', ['test', 'predict'])
def test_a_bad_checkpoint_gets_one_line_that_names_it(damage, command, trained, generated, tmp_path, capsys):
    config, good = trained('plain')
    bad = tmp_path / 'bad.pth'
    DAMAGE[damage](good, bad)
    capsys.readouterr()
    arguments = (
        [config, bad, '--work-dir'] if command == 'test' else [bad, generated / 'test/images', '--out']
    )
    assert main([command, *map(str, arguments), str(tmp_path / 'out')]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert str(bad) in line
    assert not (tmp_path / 'ran').exists() and not (tmp_path / 'out/metrics.json').exists()


def test_another_models_checkpoint_is_not_scored(trained, tmp_path, capsys):
    for config, checkpoint in (('nun', 'plain'), ('plain', 'nun')):
        assert (
            main(['test', str(trained(config)[0]), str(trained(checkpoint)[1]), '--work-dir', str(tmp_path)])
            == 1
        )
        assert 'another model.type' in capsys.readouterr().err


@pytest.mark.parametrize(
    'backbone',
    [
        dict(type='this'),
        dict(type='ResNet', depth=18, style='weights.pkl'),
        dict(type='this.s'),
        dict(type='ResNet', _scope_='this'),
        dict(type='mmpretrain.HuggingFaceClassifier'),
        dict(type='TimmEncoder', model_name='local-dir:elsewhere'),
    ],
)
def test_a_stored_config_can_name_only_registered_parts(backbone, trained, tmp_path):
    def edit(checkpoint):
        checkpoint['meta']['mmcos']['config']['model']['backbone'] = backbone

    with pytest.raises(MmcosError, match='bad.pth names'):
        mmcos.load(edited(trained('plain')[1], tmp_path / 'bad.pth', edit))
    assert 'this' not in sys.modules


def test_config_text_and_imports_in_a_checkpoint_never_run(trained, generated, tmp_path):
    code = f'open({str(tmp_path / "ran")!r}, "w")'

    def edit(checkpoint):
        checkpoint['meta'].update(cfg=code, config=code)
        checkpoint['meta']['mmcos']['config']['custom_imports'] = dict(imports=['this'])

    (tmp_path / 'run').mkdir()
    mmcos.load(edited(trained('plain')[1].with_name('iter_4.pth'), tmp_path / 'run/iter_4.pth', edit))
    train(tiny.config(tmp_path, 'plain', generated, tiny.TRAINED), resume=True)
    assert not (tmp_path / 'ran').exists() and 'this' not in sys.modules


def test_the_allowance_for_log_history_reaches_no_other_attribute(tmp_path):
    from mmengine.logging import HistoryBuffer

    class Lookup:
        def __reduce__(self):
            return getattr, (HistoryBuffer, '__init__')

    torch.save(Lookup(), tmp_path / 'lookup.pth')
    with pytest.raises(ValueError, match='may not look up'):
        torch.load(tmp_path / 'lookup.pth', weights_only=True)


def test_a_stored_loss_cannot_unpickle_a_file(trained, tmp_path):
    (tmp_path / 'weights.pkl').write_bytes(pickle.dumps(Touch(tmp_path / 'ran')))
    loss = dict(type='CrossEntropyLoss', class_weight=str(tmp_path / 'weights.pkl'))

    def edit(checkpoint):
        checkpoint['meta']['mmcos']['config']['model']['decode_head']['loss_decode'] = loss

    mmcos.load(edited(trained('plain')[1], tmp_path / 'bad.pth', edit))
    assert not (tmp_path / 'ran').exists()
