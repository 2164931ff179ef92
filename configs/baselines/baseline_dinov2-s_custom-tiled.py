# For small objects and large photos: tiles at the photo's own scale.
_base_ = './baseline_dinov2-s_cod.py'
from mmcos.settings import change_steps, set_data

set_data(_base_, task='custom', data_root='data/custom', size=224, tile=True)
change_steps(_base_, 'RandomFlip', prob=0.75, direction=['horizontal', 'vertical', 'diagonal'])
model = dict(decode_head=dict(channels=32, subpixel=True))
train_cfg = dict(max_iters=4000, val_interval=1000)
default_hooks = dict(checkpoint=dict(save_best='val/dice'))
