# The plain model of our ablation of NUN: the paper's backbone and degradation, in a run of a minute on a large GPU.
_base_ = [
    '../_base_/models/baseline_pvtv2.py',
    '../_base_/datasets/cod.py',
    '../_base_/schedules/cosine.py',
    '../_base_/default_runtime.py',
]
from mmcos.settings import set_data

set_data(_base_, size=256, degradation='combined')
model = dict(backbone=dict(model_name='resnet50.a1_in1k'), shared_norms=True)
optim_wrapper = dict(
    optimizer=dict(lr=6e-4), paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.4)))
)
train_dataloader = dict(batch_size=16)
train_cfg = dict(max_iters=600, val_interval=600)
default_hooks = dict(logger=dict(log_metric_by_epoch=False), checkpoint=dict(interval=600, save_best=None))
log_processor = dict(by_epoch=False)
