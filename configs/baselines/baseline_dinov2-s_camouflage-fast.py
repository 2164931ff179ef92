# Trains `camouflage-fast`. `mmcos models camouflage-fast` has the commands.
_base_ = './baseline_dinov2-s_cod.py'
from mmcos.settings import change_steps, set_data

set_data(_base_, task='custom', data_root='data/camouflage', size=416)
change_steps(_base_, 'RandomEnhance', colour=(0, 1.5))  # a camera's night photos are grey
train_cfg = dict(max_iters=3000, val_interval=3000)
default_hooks = dict(checkpoint=dict(interval=1000, save_best=None))
