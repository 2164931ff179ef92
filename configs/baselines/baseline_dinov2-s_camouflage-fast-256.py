# The first of three runs that make `camouflage-fast`: many cheap steps. `mmcos models camouflage-fast` has the commands.
_base_ = './baseline_dinov2-s_cod.py'
from mmcos.settings import set_data

set_data(_base_, size=256)
train_cfg = dict(max_iters=1500, val_interval=500)
train_dataloader = dict(batch_size=8, num_workers=0)
val_dataloader = dict(num_workers=0)
test_dataloader = dict(num_workers=0)
