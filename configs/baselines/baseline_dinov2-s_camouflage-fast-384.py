# The second of the three runs that make `camouflage-fast`. It starts from the first one's model.
_base_ = './baseline_dinov2-s_camouflage-fast-256.py'
from mmcos.settings import change_steps, set_data

set_data(_base_, size=384)
change_steps(_base_, 'RandomEnhance', colour=(0, 1.5))  # a camera's night photos are grey
optim_wrapper = dict(optimizer=dict(lr=6e-4))
train_cfg = dict(max_iters=1000, val_interval=500)
