"""Format 1 must open for good. If this fails, add a format version and a migration; do not edit the values."""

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
# The digest of the weights' names and shapes, and the probabilities at three pixels.
PINNED = {
    'NUN': ('c545636fe090', [0.60587, 0.52855, 0.46265]),
    'DRRNet': ('4d8f092da41e', [0.33055, 0.43932, 0.30983]),
}


def outcome(kind, path):
    model = dict(
        SHARED, type=kind, decode_head=dict(type=f'{kind}Head', in_channels=[64, 128, 256, 512], channels=16)
    )
    random_start = tiny.build({**model, 'backbone': {**model['backbone'], 'weights': None}}).state_dict()
    shapes = sorted((key, tuple(value.shape)) for key, value in random_start.items() if key not in LATER_KEYS)
    rng, weights = np.random.RandomState(0), {}
    for key, shape in shapes:
        values = rng.standard_normal(shape) / np.sqrt(np.prod(shape[1:]) if len(shape) > 1 else 400)
        is_scale = len(shape) == 1 and key.endswith(('weight', 'running_var'))
        weights[key] = torch.tensor(
            values * (0.1 if 'unfolding' in key and len(shape) > 1 else 1) + is_scale
        ).to(random_start[key].dtype)
    config = dict(model=model, test_dataloader=dict(dataset=dict(pipeline=PIPELINE)))
    torch.save(dict(meta=dict(mmcos=dict(format=1, config=config)), state_dict=weights), path)
    probability = mmcos.load(path, 'cpu', fast=False)(
        rng.randint(256, size=(64, 64, 3)).astype(np.uint8)
    ).probability
    return hashlib.sha256(repr(shapes).encode()).hexdigest()[:12], probability[
        [5, 30, 60], [50, 30, 9]
    ].tolist()


@pytest.mark.parametrize('kind', PINNED)
def test_a_format_1_checkpoint_predicts_as_it_did(kind, tmp_path):
    digest, probabilities = outcome(kind, tmp_path / 'model.pth')
    assert digest == PINNED[kind][0] and probabilities == pytest.approx(PINNED[kind][1], abs=2e-4)
