# The last of the three runs that make `camouflage-fast`, at its full size. It starts from the second one's model.
_base_ = './baseline_dinov2-s_camouflage-fast-384.py'
from mmcos.settings import set_data

set_data(_base_, size=416)
optim_wrapper = dict(optimizer=dict(lr=3e-4))
train_cfg = dict(max_iters=400, val_interval=400)
randomness = dict(seed=1)  # the earlier runs have seen the draws of seed 0
