# For a CPU. DRRNet's head would take as long as the backbone, and that time is better spent on more pixels.
_base_ = './baseline_dinov2-s_cod.py'
from mmcos.settings import set_data

set_data(_base_, task='custom', data_root='data/custom', size=256)
train_cfg = dict(max_iters=700, val_interval=350)
train_dataloader = dict(batch_size=8, num_workers=0)
val_dataloader = dict(num_workers=0)
test_dataloader = dict(num_workers=0)
