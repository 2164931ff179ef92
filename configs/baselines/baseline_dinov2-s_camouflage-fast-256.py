# The first of three runs that make `camouflage-fast`: many cheap steps. `mmcos models camouflage-fast` has the commands.
_base_ = './baseline_dinov2-s_custom-quick.py'
from mmcos.settings import set_data

set_data(_base_, task='cod', data_root='data/cod')
train_cfg = dict(max_iters=1500, val_interval=500)
