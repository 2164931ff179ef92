import math

import pytest
import timm
import torch
import torch.nn.functional as F
from mmengine.logging import MessageHub

from mmcos.errors import MmcosError
from mmcos.models.backbones import TimmEncoder
from mmcos.models.data_preprocessor import MultiScalePreProcessor
from mmcos.models.serving import ProbabilityTTAModel
from mmcos.nn.losses import structure_loss
from tests import tiny


@pytest.mark.parametrize(
    ('options', 'fix'),
    [
        (
            {'model.backbone.strides': (1, 2, 1, 1), 'model.backbone.dilations': (1, 1, 2, 4)},
            'model.backbone.strides=',
        ),
        ({'model.decode_head.in_channels': [8, 16, 32, 64]}, r'in_channels=\[4, 8, 16, 32\]'),
        (
            {'model.backbone.out_indices': (2, 3), 'model.decode_head.in_channels': [4, 8, 16, 32]},
            'out_indices=',
        ),
    ],
)
def test_a_backbone_that_does_not_fit_drrnet_gets_the_fix(options, fix, tmp_path):
    model = tiny.build(tiny.config(tmp_path, 'drrnet', options=options).model)
    with pytest.raises(MmcosError, match=fix):
        model(torch.randn(2, 3, 64, 64))


def test_the_authors_loss_weighs_the_outputs_and_ramps_up(tmp_path):
    weights = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 1)
    head = dict(output_weights=weights, loss_final=dict(type='UncertaintyLoss', loss_weight=2))
    model = tiny.build(tiny.config(tmp_path, 'drrnet', options={'model.decode_head': head}).model).eval()
    MessageHub.get_instance('ramp').update_info_dict(dict(iter=25, max_iters=100))
    data = model.data_preprocessor(tiny.batch(), training=True)
    losses = model(**data, mode='loss')
    outputs = [
        F.interpolate(o, (64, 64), mode='bilinear')
        for o in model.decode_head.outputs(model.backbone(data['inputs']))
    ]
    truth = torch.stack([sample.gt_sem_seg.data for sample in data['data_samples']])
    torch.testing.assert_close(
        losses['decode.loss_structure'], sum(w * structure_loss(o, truth) for w, o in zip(weights, outputs))
    )
    doubt = (1 - (2 * outputs[-1].sigmoid() - 1) ** 2).mean()
    torch.testing.assert_close(losses['decode.loss_uncertainty'], (1 - math.cos(math.pi / 4)) * doubt)


@pytest.mark.parametrize('kind', ['nun', 'drrnet'])
def test_tta_averages_probabilities_in_the_images_own_frame(kind, tmp_path):
    model = tiny.perturb(tiny.build(tiny.config(tmp_path, kind).model))
    plain, mirrored = tiny.batch(), tiny.batch()
    mirrored['inputs'] = [image.flip(-1) for image in mirrored['inputs']]
    expected = (tiny.probabilities(model, plain) + tiny.probabilities(model, mirrored).flip(-1)) / 2
    for sample in mirrored['data_samples']:
        sample.set_metainfo(dict(flip=True, flip_direction='horizontal'))
    views = {key: [plain[key], mirrored[key]] for key in plain}
    torch.testing.assert_close(tiny.probabilities(ProbabilityTTAModel(model), views), expected)


@pytest.mark.parametrize('name', ['resnet18', 'pvt_v2_b0', 'res2net50d'])
def test_backbone_weights_load_from_a_local_file(name, tmp_path):
    source = timm.create_model(name)
    torch.save(source.state_dict(), tmp_path / 'weights.pth')
    encoder = TimmEncoder(name, str(tmp_path / 'weights.pth'))
    encoder.init_weights()
    assert all(torch.equal(ours, theirs) for ours, theirs in zip(encoder.parameters(), source.parameters()))
    assert [level.shape[-1] for level in encoder(torch.randn(2, 3, 64, 64))] == [16, 8, 4, 2]


@pytest.mark.parametrize('content', [None, {'other': torch.ones(1)}])
def test_missing_or_foreign_backbone_weights_name_the_setting(content, tmp_path):
    if content:
        torch.save(content, tmp_path / 'weights.pth')
    with pytest.raises(MmcosError, match='model.backbone.weights=FILE'):
        TimmEncoder('resnet18', str(tmp_path / 'weights.pth')).init_weights()


def test_multi_scale_resizes_image_mask_and_target_together():
    data = MultiScalePreProcessor(scales=[2], size_divisor=1, bgr_to_rgb=True)(tiny.batch(), training=True)
    sample, original = data['data_samples'][0], tiny.batch()['data_samples'][0]
    assert torch.equal(sample.gt_sem_seg.data[:, ::2, ::2], original.gt_sem_seg.data)
    assert (sample.gt_clean.data / 2 - data['inputs'][0]).abs().max() <= 1
