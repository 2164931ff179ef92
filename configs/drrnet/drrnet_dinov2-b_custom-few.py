# For a CPU and a few dozen pairs, where a stronger backbone is worth more than a longer run.
_base_ = './drrnet_dinov2-s_custom-quick.py'
model = dict(backbone=dict(model_name='vit_base_patch14_dinov2.lvd142m'))
train_cfg = dict(max_iters=180)
