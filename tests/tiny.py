"""Small models and runs that many tests share."""

import os
import subprocess
import sys
from pathlib import Path

import torch
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import init_default_scope
from mmengine.structures import PixelData
from mmseg.registry import MODELS
from mmseg.structures import SegDataSample

import mmcos.register  # noqa: F401
from mmcos.apis.run_config import load_config

REPO = Path(__file__).parents[1]
SIZE = 64
TRAINED = {'optim_wrapper.optimizer.lr': 0.01}  # what the `trained` fixture changes
MODEL_OPTIONS = {
    'nun': dict(type='NUN', stages=2, iterations=(3, 2), vss_width=8, restoration_width=8),
    'drrnet': dict(type='DRRNet', decode_head=dict(type='DRRNetHead')),
    'plain': {},
}


def write_config(folder, kind, data_root='none', **overrides):
    """A config file as a user would write one: a few steps of a very small model."""
    model = {
        'backbone': dict(_delete_=True, type='ResNet', depth=18, stem_channels=4, base_channels=4),
        **MODEL_OPTIONS[kind],
        'decode_head': dict(channels=8, **MODEL_OPTIONS[kind].get('decode_head', {})),
    }
    settings = {
        'model': model,
        'fast': False,
        'log_level': 'WARNING',
        'train_dataloader': dict(batch_size=2, dataset=dict(val_at_least=1)),
        'train_cfg': dict(max_iters=6, val_interval=3),
        'default_hooks': dict(checkpoint=dict(interval=2, max_keep_ckpts=-1)),
        'param_scheduler': [dict(type='CosineAnnealingLR', by_epoch=False)],
        **overrides,
    }
    lines = [
        f'_base_ = {str(REPO / "configs/baselines/baseline_r18_polyp-quick.py")!r}',
        'from mmcos.settings import set_data',
        'del _base_.when_degraded',
        f"set_data(_base_, task='custom', data_root={str(data_root)!r}, size={SIZE})",
        "set_data(_base_, degradation='haze', val_fraction=0.2)",
        *(f'{key} = {value!r}' for key, value in settings.items()),
    ]
    path = Path(folder, f'{kind}.py')
    path.write_text('\n'.join(lines) + '\n')
    return path


def config(folder, kind, data_root='none', options=None, work_dir='run', **overrides):
    return load_config(write_config(folder, kind, data_root, **overrides), options, Path(folder, work_dir))


def build(model_config, seed=0):
    init_default_scope('mmseg')
    torch.manual_seed(seed)
    model = revert_sync_batchnorm(MODELS.build(model_config))
    model.init_weights()
    return model


def perturb(model, scale=0.02):
    """Wake the layers that start at zero; until then they hide all that is before them."""
    generator = torch.Generator().manual_seed(1)
    with torch.no_grad():
        for parameter in model.parameters():
            if not parameter.any():
                parameter.add_(scale * torch.randn(parameter.shape, generator=generator))
    return model


def batch(count=2, size=(SIZE, SIZE), seed=0):
    """What a loader gives: uint8 BGR images, with masks and clean images."""
    generator = torch.Generator().manual_seed(seed)
    images, samples = [], []
    for index in range(count):
        clean = torch.randint(256, (3, *size), generator=generator, dtype=torch.uint8)
        mask = torch.zeros(1, *size, dtype=torch.long)
        mask[:, 5 + index : size[0] // 2, 8:-8] = 1
        sample = SegDataSample(metainfo=dict(ori_shape=size, img_shape=size))
        sample.gt_sem_seg, sample.gt_clean = PixelData(data=mask), PixelData(data=clean)
        images.append(clean.flip(0) // (2 + index))
        samples.append(sample)
    return dict(inputs=images, data_samples=samples)


def total_loss(model, data):
    return model.parse_losses(model(**model.data_preprocessor(data, training=True), mode='loss'))[0]


@torch.no_grad()
def probabilities(model, data):
    return torch.stack([sample.seg_logits.data for sample in model.eval().test_step(data)])


def weights(path):
    return torch.load(path, weights_only=True)['state_dict']


def same_weights(first, second):
    first, second = weights(first), weights(second)
    return first.keys() == second.keys() and all(torch.equal(first[key], second[key]) for key in first)


def run_python(*arguments, **options):
    environment = {**os.environ, **options.pop('env', {})}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=environment, timeout=600, **options)
