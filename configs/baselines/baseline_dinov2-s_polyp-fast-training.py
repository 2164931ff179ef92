# Trains `polyp-fast`. `mmcos models polyp-fast` has the commands.
_base_ = './baseline_dinov2-s_custom-quick.py'
from mmcos.settings import change_steps, set_data

set_data(_base_, data_root='data/polyp-fast')
change_steps(_base_, 'RandomWarp', zoom=1.3, shift=0.05, degrees=180)  # an endoscope has no upright
change_steps(_base_, 'RandomEmptyCrop', prob=0.03)  # the data has healthy frames of its own
train_cfg = dict(max_iters=2000, val_interval=1000)
default_hooks = dict(checkpoint=dict(save_best='val/dice'))
