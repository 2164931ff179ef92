# The network and size of the built-in model `polyp`.
_base_ = './drrnet_dinov2-s_polyp.py'
model = dict(backbone=dict(model_name='vit_base_patch14_dinov2.lvd142m'))
