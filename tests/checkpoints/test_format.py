"""Released formats must open for good. If this fails, add a format version and a migration; do not edit the values."""

import hashlib

import numpy as np
import pytest
import torch

import mmcos
from tests import tiny

SHARED = dict(
    data_preprocessor=dict(
        type='SegDataPreProcessor', mean=[120.0] * 3, std=[60.0] * 3, bgr_to_rgb=True, size_divisor=1
    ),
    backbone=dict(type='TimmEncoder', model_name='resnet10t', weights='hub', norm_eval=True),
    test_cfg=dict(mode='whole'),
)
PIPELINE = [
    dict(type='LoadImageFromFile'),
    dict(type='ResizeInput', size=(64, 64)),
    dict(type='Degrade', preset='haze', level='medium', seed=0),
    dict(type='LoadMask'),
    dict(type='PackInputs'),
]
LATER_KEYS = ('unfolding.rebuilds',)
VIT = dict(type='VitPyramid', model_name='test_vit', weights='hub')
# By format: the digest of the weights' names and shapes, and the probabilities at three pixels.
PINNED = {
    (1, 'NUN'): ('c545636fe090', [0.60587, 0.52855, 0.46265]),
    (1, 'DRRNet'): ('4d8f092da41e', [0.33055, 0.43932, 0.30983]),
    (2, 'NUN'): ('a5ab6c256281', [0.57295, 0.66805, 0.80414]),
    (2, 'DRRNet'): ('4d8f092da41e', [0.32837, 0.44564, 0.31039]),
    (2, 'Segmentor'): ('3bffe6c7ce4a', [0.69456, 0.76167, 0.84655]),
}
FORMAT_2 = {
    'NUN': dict(
        backbone=VIT, decode_head=dict(type='NUNHead', channels=16), tone=True, stages=2, iterations=(3, 1)
    ),
    'DRRNet': dict(decode_head=dict(type='DRRNetHead', channels=16)),
    'Segmentor': dict(backbone=VIT, decode_head=dict(type='NUNHead', channels=16, subpixel=True)),
}


def outcome(version, kind, path):
    head = dict(type=f'{kind}Head', in_channels=[64, 128, 256, 512], channels=16)
    model = {**SHARED, 'type': kind, **(dict(decode_head=head) if version == 1 else FORMAT_2[kind])}
    tiled = [PIPELINE[0], dict(type='TileInput', size=(48, 48)), *PIPELINE[2:]]
    random_start = tiny.build({**model, 'backbone': {**model['backbone'], 'weights': None}}).state_dict()
    shapes = sorted((key, tuple(value.shape)) for key, value in random_start.items() if key not in LATER_KEYS)
    rng, weights = np.random.RandomState(0), {}
    for key, shape in shapes:
        values = rng.standard_normal(shape) / np.sqrt(np.prod(shape[1:]) if len(shape) > 1 else 400)
        is_scale = len(shape) == 1 and key.endswith(('weight', 'running_var'))
        weights[key] = torch.tensor(
            values * (0.1 if 'unfolding' in key and len(shape) > 1 else 1) + is_scale
        ).to(random_start[key].dtype)
    config = dict(
        model=model, test_dataloader=dict(dataset=dict(pipeline=tiled if kind == 'Segmentor' else PIPELINE))
    )
    torch.save(dict(meta=dict(mmcos=dict(format=version, config=config)), state_dict=weights), path)
    probability = mmcos.load(path, 'cpu', fast=False)(
        rng.randint(256, size=(64, 64, 3)).astype(np.uint8)
    ).probability
    return hashlib.sha256(repr(shapes).encode()).hexdigest()[:12], probability[
        [5, 30, 60], [50, 30, 9]
    ].tolist()


@pytest.mark.parametrize(('version', 'kind'), PINNED)
def test_a_released_checkpoint_predicts_as_it_did(version, kind, tmp_path):
    digest, probabilities = PINNED[version, kind]
    assert outcome(version, kind, tmp_path / 'model.pth') == (digest, pytest.approx(probabilities, abs=2e-4))
