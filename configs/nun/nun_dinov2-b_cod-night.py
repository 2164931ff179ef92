# The second of the two runs that make `camouflage-degraded`. It starts from the first one's model.
_base_ = './nun_dinov2-b_cod-night-start.py'
from mmcos.settings import change_steps

# Having seen haze only in the dark, the tone step takes a bright hazy photo for a clean one.
# Light haze is left out, as many clean photos under water look just like it.
_presets = ['combined', 'combined', 'night', 'night', 'haze', 'low-light']
change_steps(_base_, 'Degrade', preset=_presets, level=['medium', 'heavy'], clean_share=0.45)
optim_wrapper = dict(optimizer=dict(lr=7e-4))
train_cfg = dict(max_iters=400)
val_dataloader = val_cfg = val_evaluator = None
