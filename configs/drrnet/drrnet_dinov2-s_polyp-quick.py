# For a CPU.
_base_ = './drrnet_dinov2-s_polyp.py'
from mmcos.settings import set_data

set_data(_base_, size=224)
train_cfg = dict(max_iters=700, val_interval=350)
train_dataloader = dict(batch_size=8, num_workers=0)
val_dataloader = dict(num_workers=0)
test_dataloader = dict(num_workers=0)
