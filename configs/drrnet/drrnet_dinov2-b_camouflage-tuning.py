# Trains the `camouflage` of mmcos 0.2.0 on, with things that are no animals. `mmcos models camouflage` has the commands.
_base_ = './drrnet_dinov2-b_cod.py'
from mmcos.settings import change_steps, set_data

set_data(_base_, task='custom', data_root='data/camouflage')
change_steps(_base_, 'RandomEnhance', colour=(0, 1.5))  # a camera's night photos are grey
optim_wrapper = dict(optimizer=dict(lr=4e-4))
train_cfg = dict(max_iters=1000, val_interval=1000)
default_hooks = dict(checkpoint=dict(interval=500, save_best=None))
