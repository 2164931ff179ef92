# The last of the three runs that make `camouflage-fast`: at its full size, and with things that are no animals.
_base_ = './baseline_dinov2-s_camouflage-fast-384.py'
from mmcos.settings import set_data

set_data(_base_, task='custom', data_root='data/camouflage', size=416)
optim_wrapper = dict(optimizer=dict(lr=3e-4))
train_cfg = dict(max_iters=300, val_interval=300)
default_hooks = dict(checkpoint=dict(save_best=None))
