# For small objects and large photos: tiles at the photo's own scale.
_base_ = './nun_dinov2-s_custom.py'
from mmcos.settings import change_steps, set_data

set_data(_base_, size=224, tile=True)
change_steps(_base_, 'RandomFlip', prob=0.75, direction=['horizontal', 'vertical', 'diagonal'])
model = dict(decode_head=dict(subpixel=True), tone=False)  # a tile does not show the whole scene
when_degraded = dict(model=dict(tone=False))
train_cfg = dict(max_iters=4000, val_interval=1000)
default_hooks = dict(checkpoint=dict(save_best='val/dice'))
