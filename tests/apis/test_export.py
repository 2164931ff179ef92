import re

import cv2
import numpy as np
import onnx
import pytest
import torch

import mmcos
from mmcos.apis import export, onnx_graph
from mmcos.apis.train import train
from mmcos.cli import main
from mmcos.errors import MmcosError
from mmcos.imaging.reading import read_image
from mmcos.imaging.writing import write_image
from mmcos.nn import int8
from tests import tiny


def in_opencv(path, images):
    network = cv2.dnn.readNetFromONNX(str(path))
    network.setInput(images, 'image')
    return network.forward('probability').reshape(images.shape[:3])


@pytest.mark.slow
@pytest.mark.parametrize('kind', ['nun', 'drrnet'])
def test_the_documented_onnx_example_matches_the_predictor(kind, trained, generated, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    checkpoint = trained(kind)[1]
    assert main(['export', str(checkpoint), 'model.onnx']) == 0
    onnx.checker.check_model('model.onnx')
    assert not [
        node for node in onnx.load('model.onnx').graph.node if re.search('Like|Sequence', node.op_type)
    ]
    assert str(tiny.REPO).encode() not in (tmp_path / 'model.onnx').read_bytes()
    write_image('photo.jpg', read_image(next((generated / 'test/images').iterdir()))[:77, :50])
    example = re.search(r'```python\n(import cv2.*?)```', (tiny.REPO / 'docs/deploy.md').read_text(), re.S)[1]
    exec(example, names := {})
    np.testing.assert_allclose(
        names['probability'], mmcos.load(checkpoint, fast=False)('photo.jpg').probability, atol=1e-3
    )
    expected = names['session'].run(['probability'], dict(image=names['small'][None]))[0]
    np.testing.assert_allclose(in_opencv('model.onnx', names['small'][None]), expected, atol=1e-3)


@pytest.mark.slow
def test_the_tone_and_subpixel_steps_export_at_an_uneven_size(generated, tmp_path):
    options = {'model.tone': True, 'model.decode_head.subpixel': True, **tiny.TRAINED}
    config = tiny.write_config(tmp_path, 'nun', generated)
    checkpoint = train(tiny.load_config(config, options, tmp_path / 'run', size=(70, 90)))
    export.export(checkpoint, tmp_path / 'model.onnx')
    photo = next((generated / 'test/images').iterdir())
    ours, theirs = (mmcos.load(path, fast=False)(photo) for path in (tmp_path / 'model.onnx', checkpoint))
    np.testing.assert_allclose(ours.probability, theirs.probability, atol=1e-3)
    assert np.abs(ours.restored.astype(int) - theirs.restored).max() <= 2


def test_a_graph_that_differs_from_torch_is_not_written(trained, tmp_path, monkeypatch):
    forward = onnx_graph._Graph.forward

    def drifting(graph, image):
        return tuple(output + 0.1 for output in forward(graph, image))

    monkeypatch.setattr(onnx_graph._Graph, 'forward', drifting)
    with pytest.raises(MmcosError, match='differs from torch'):
        export.export(trained('plain')[1], tmp_path / 'model.onnx')
    assert not list(tmp_path.iterdir())


def test_an_external_prior_is_refused_with_the_reason(trained, tmp_path):
    checkpoint = torch.load(trained('nun')[1])
    checkpoint['meta']['mmcos']['config']['model']['prompt'] = dict(type='DACLIPPrompt')
    torch.save(checkpoint, tmp_path / 'model.pth')
    with pytest.raises(MmcosError, match='DACLIPPrompt, an external prior'):
        export.export(tmp_path / 'model.pth', tmp_path / 'model.onnx')


@pytest.mark.slow
def test_an_int8_file_follows_its_checkpoint_or_is_refused(generated, tmp_path, monkeypatch):
    backbone = dict(_delete_=True, type='VitPyramid', model_name='test_vit3', weights=None)
    checkpoint = train(
        tiny.config(tmp_path, 'plain', generated, {'model.backbone': backbone, **tiny.TRAINED})
    )
    monkeypatch.setattr(int8, '_NARROWEST', 32)
    exported = export.export(checkpoint, tmp_path / 'model.onnx', int8=True, photos=generated / 'test')
    assert 'QuantizeLinear' in {node.op_type for node in onnx.load(tmp_path / 'model.onnx').graph.node}
    photo = next((generated / 'test/images').iterdir())
    ours, theirs = (
        mmcos.load(path, fast=False)(photo).probability for path in (tmp_path / 'model.onnx', checkpoint)
    )
    assert 0 < np.abs(ours - theirs).mean() < 0.01 < np.ptp(theirs)
    small = cv2.resize(read_image(photo), (tiny.SIZE, tiny.SIZE))
    expected = mmcos.load(checkpoint, fast=False)(small).probability
    assert np.abs(in_opencv(tmp_path / 'model.onnx', small[None])[0] - expected).mean() < 0.01
    monkeypatch.setattr(export, 'INT8_TOLERANCE', exported.drift / 2)
    with pytest.raises(MmcosError, match='drift'):
        export.export(checkpoint, tmp_path / 'other.onnx', int8=True, photos=generated / 'test')
    assert not (tmp_path / 'other.onnx').exists()


def test_a_file_that_is_not_ours_gets_one_line(tmp_path):
    (tmp_path / 'text.onnx').write_text('not a model')
    with pytest.raises(MmcosError, match='not an ONNX model'):
        mmcos.load(tmp_path / 'text.onnx')
