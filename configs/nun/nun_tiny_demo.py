# The model of `make demo`: every part of NUN, small and from scratch.
_base_ = './nun_r18_polyp-quick.py'
from mmcos.settings import drop_steps, set_data

del _base_.when_degraded  # the teacher would make the demo slower
drop_steps(_base_, 'RandomTrim', 'RandomRotate')
set_data(_base_, task='custom', data_root='work_dirs/demo/generated', size=64, degradation='combined')
model = dict(
    backbone=dict(_delete_=True, type='ResNet', depth=18, stem_channels=16, base_channels=16),
    decode_head=dict(channels=32),
    encode_stages=None,
    vss_width=16,
    loss_restoration=dict(type='RestorationLoss', distance='l1', loss_weight=4.0),
)
optim_wrapper = dict(optimizer=dict(lr=2e-3), paramwise_cfg=None)
train_cfg = dict(max_iters=250, val_interval=125)
default_hooks = dict(checkpoint=dict(interval=125, save_best='val/s_measure'))
