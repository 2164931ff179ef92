import socket
from dataclasses import replace

import numpy as np
import pytest
from mmseg.apis import inference_model, init_model
from PIL import Image

import mmcos
from mmcos.apis.train import train
from mmcos.cli import main
from mmcos.errors import MmcosError
from mmcos.imaging.reading import read_image, read_map
from tests import tiny


@pytest.fixture
def photo(generated):
    return sorted((generated / 'test/images').iterdir())[0]


@pytest.mark.parametrize('kind', ['nun', 'drrnet'])
def test_every_interface_gives_the_same_map(kind, trained, photo, tmp_path):
    config, checkpoint = map(str, trained(kind))
    expected = mmcos.load(checkpoint, fast=False)(photo).probability
    assert main(['predict', checkpoint, str(photo), '--out', str(tmp_path / 'cli'), '--no-fast']) == 0
    outputs = ['--work-dir', str(tmp_path), '--out', str(tmp_path / 'test')]
    assert main(['test', config, checkpoint, '--degradation', 'none', *outputs]) == 0
    maps = [read_map(path) / 255 for path in tmp_path.rglob(f'{photo.stem}.png')]
    maps.append(inference_model(init_model(config, checkpoint, 'cpu'), str(photo)).seg_logits.data[0].numpy())
    assert len(maps) == 3 and np.ptp(expected) > 0.02
    assert all(np.abs(other - expected).max() <= 1 / 255 for other in maps)


def test_paths_pillow_images_arrays_and_lists_agree(trained, photo):
    predictor = mmcos.load(trained('nun')[1], fast=False)
    expected = predictor(str(photo))
    wide = np.hstack([read_image(photo)] * 2)
    *same, other = predictor(
        [photo, Image.open(photo), read_image(photo), Image.open(photo).convert('RGBA'), wide]
    )
    for result in same:
        np.testing.assert_allclose(result.probability, expected.probability, atol=1e-5)
    assert (other.probability.shape, other.mask.dtype, other.restored.shape) == (
        (80, 160),
        bool,
        (80, 160, 3),
    )
    assert np.array_equal(replace(other, min_area=1).mask, other.probability > 0.5)
    assert predictor([]) == [] and mmcos.load(trained('drrnet')[1])(photo).restored is None


def test_the_restored_image_is_rgb_and_the_same_when_made_later(generated, photo, tmp_path):
    untrained = train(tiny.config(tmp_path, 'nun', generated, {'optim_wrapper.optimizer.lr': 0.0}))
    predictor, image = mmcos.load(untrained), read_image(photo)[:64, :64]
    np.testing.assert_array_equal(predictor(image).restored, image)
    np.testing.assert_array_equal(
        predictor.infer([predictor.prepare(image)], restore=True)[0].restored, image
    )


def test_an_epoch_checkpoint_loads_with_no_network(generated, photo, tmp_path, monkeypatch):
    options = {
        'model.backbone': dict(_delete_=True, type='TimmEncoder', model_name='resnet10t', weights=None),
        'model.decode_head.in_channels': [64, 128, 256, 512],
        'train_cfg.max_iters': 1,
    }
    path = train(tiny.config(tmp_path, 'plain', generated, options)).with_name('iter_1.pth')
    checkpoint = tiny.torch.load(path)
    checkpoint['meta']['mmcos']['config']['model']['backbone']['weights'] = 'hub'
    tiny.torch.save(checkpoint, path)
    monkeypatch.setattr(socket, 'socket', None)
    assert mmcos.load(path)(photo).probability.shape == (80, 80)


@pytest.mark.parametrize('bad', [None, 3, np.zeros((3, 40, 40), np.uint8), 'missing.png', [None]])
def test_a_wrong_input_gets_a_clear_error(bad, trained):
    with pytest.raises(MmcosError):
        mmcos.load(trained('plain')[1])(bad)
