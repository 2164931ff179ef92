_base_ = './drrnet_dinov2-s_cod.py'
from mmcos.settings import change_steps, set_data

set_data(_base_, task='polyp', data_root='data/polyp')
change_steps(_base_, 'RandomWarp', degrees=180)  # an endoscope has no upright
train_cfg = dict(max_iters=2000)
default_hooks = dict(checkpoint=dict(save_best='val/dice'))
