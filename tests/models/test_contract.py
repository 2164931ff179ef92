"""What every model promises."""

import cv2
import numpy as np
import pytest
import torch
from mmseg.apis import MMSegInferencer, inference_model, init_model

from mmcos.inference import Predictor
from mmcos.models.serving import predict_samples, serve
from mmcos.nn.fast import FastPath
from tests import tiny


@pytest.fixture(params=['nun', 'drrnet', 'plain', 'drrnet head in a stock segmentor', 'nun with our steps'])
def model_config(request, tmp_path):
    if request.param == 'nun with our steps':
        options = {'model.tone': True, 'model.decode_head.subpixel': True}
        return tiny.config(tmp_path, 'nun', options=options).model
    if ' ' in request.param:
        options = {'model.type': 'EncoderDecoder', 'model.decode_head.in_channels': [4, 8, 16, 32]}
        return tiny.config(tmp_path, 'drrnet', options=options).model
    return tiny.config(tmp_path, request.param).model


@pytest.fixture
def model(model_config):
    return tiny.perturb(tiny.build(model_config))


def test_every_parameter_gets_a_gradient(model_config):
    # Wide enough that no ReLU bottleneck is dead by chance.
    model_config.decode_head.channels = 64
    model = tiny.perturb(tiny.build(model_config))
    tiny.total_loss(model, tiny.batch(4)).backward()
    assert [name for name, p in model.named_parameters() if p.grad is None or not p.grad.any()] == []


@pytest.mark.parametrize('size', [(64, 64), (67, 45), (33, 98)])
def test_any_size_works_with_a_batch_of_one(model, size):
    assert tiny.total_loss(model, tiny.batch(1, size)).isfinite()
    assert tiny.probabilities(model, tiny.batch(1, size)).shape == (1, 1, *size)


def test_a_prediction_does_not_depend_on_its_batch_mates(model):
    tiny.total_loss(model, tiny.batch())
    data = tiny.batch(3)
    alone = tiny.probabilities(model, {key: value[1:2] for key, value in data.items()})
    torch.testing.assert_close(tiny.probabilities(model, data)[1:2], alone)


def test_prediction_needs_no_data_samples(model):
    with torch.no_grad():
        (sample,) = model.eval()(torch.randn(1, 3, 64, 48), mode='predict')
    assert sample.pred_sem_seg.shape == (64, 48)


def test_saved_weights_give_the_same_prediction(model, model_config):
    tiny.total_loss(model, tiny.batch())  # moves statistics, or turns NUN's norms per-sample
    other = tiny.build(model_config, seed=1)
    other.load_state_dict(model.state_dict())
    assert torch.equal(tiny.probabilities(other, tiny.batch()), tiny.probabilities(model, tiny.batch()))


@pytest.mark.parametrize('dtype', [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize(('level', 'label'), [(0, 0), (0, 1), (255, 0), (255, 1)])
def test_flat_images_and_masks_stay_finite(model, dtype, level, label):
    data = tiny.batch()
    for image, sample in zip(data['inputs'], data['data_samples']):
        image.fill_(level)
        sample.gt_sem_seg.data.fill_(label)
    with torch.autocast('cpu', dtype, enabled=dtype != torch.float32):
        loss = tiny.total_loss(model, data)
        assert loss.isfinite() and tiny.probabilities(model, data).isfinite().all()
    if dtype != torch.float16:  # its gradients need a loss scale
        loss.backward()
        assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


@pytest.mark.parametrize(('bf16', 'tolerance'), [(False, 1e-4), (True, 0.05)])
def test_the_fast_path_keeps_the_prediction(model, bf16, tolerance):
    tiny.total_loss(model, tiny.batch())
    plain = tiny.probabilities(model, tiny.batch())[:, 0]
    predictor = Predictor(serve(model, [], FastPath('cpu', tuned=True, bf16=bf16)))
    fast = torch.cat([sample.seg_logits.data for sample in predict_samples(predictor, tiny.batch())])
    assert fast.dtype == torch.float32 and (fast - plain).abs().mean() < tolerance


@pytest.mark.slow
@pytest.mark.parametrize('kind', ['nun', 'drrnet'])
def test_training_compiles_into_one_graph(kind, tmp_path):
    model = tiny.perturb(tiny.build(tiny.config(tmp_path, kind).model))
    torch.manual_seed(0)
    expected = tiny.total_loss(model, tiny.batch())
    part = model.unfolding if kind == 'nun' else model.decode_head.decoder
    part.compile(backend='aot_eager', fullgraph=True, dynamic=False)
    torch.manual_seed(0)
    loss = tiny.total_loss(model, tiny.batch())
    loss.backward()
    torch.testing.assert_close(loss, expected)


@pytest.mark.parametrize('kind', ['nun', 'drrnet'])
def test_mmsegs_inference_apis_agree_and_never_degrade(kind, trained, generated):
    config, checkpoint = map(str, trained(kind))
    photo = str(next((generated / 'test/images').iterdir()))
    model = init_model(config, checkpoint, device='cpu')
    assert model.dataset_meta['classes'] == ('background', 'object')
    result = inference_model(model, photo)
    resized = torch.from_numpy(cv2.resize(cv2.imread(photo), (tiny.SIZE, tiny.SIZE))).permute(2, 0, 1)
    by_hand = tiny.probabilities(model, dict(inputs=[resized], data_samples=[result.new()]))[0]
    torch.testing.assert_close(result.seg_logits.data, by_hand)
    torch.testing.assert_close(inference_model(model, cv2.imread(photo)).seg_logits.data, by_hand)
    inferred = MMSegInferencer(config, checkpoint, device='cpu')(photo)['predictions']
    np.testing.assert_array_equal(inferred, result.pred_sem_seg.data[0])
