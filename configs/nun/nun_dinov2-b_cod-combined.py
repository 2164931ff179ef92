# The network and size of the built-in model `camouflage-degraded`, with a tone step added.
_base_ = './nun_dinov2-s_cod-combined.py'
from mmcos.settings import set_data

set_data(_base_, size=384)
model = dict(backbone=dict(model_name='vit_base_patch14_dinov2.lvd142m'))
train_cfg = dict(max_iters=1800)
