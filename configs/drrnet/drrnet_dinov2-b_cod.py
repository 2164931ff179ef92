# The network and size of the built-in model `camouflage`.
_base_ = './drrnet_dinov2-s_cod.py'
from mmcos.settings import set_data

set_data(_base_, size=512)
model = dict(backbone=dict(model_name='vit_base_patch14_dinov2.lvd142m'))
