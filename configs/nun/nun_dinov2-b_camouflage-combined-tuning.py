# Trains the `camouflage-degraded` of mmcos 0.2.0 on, with a tone step and night photos.
# `mmcos models camouflage-degraded` has the commands.
_base_ = './nun_dinov2-b_cod-combined.py'
from mmcos.settings import change_steps, set_data

set_data(_base_, task='custom', data_root='data/camouflage')
# Having seen haze only in the dark, the tone step would take a bright hazy photo for a clean one.
_presets = [*3 * ['combined'], *2 * ['night'], 'haze', 'low-light']
# Light haze is left out, as many clean photos under water look just like it.
change_steps(_base_, 'Degrade', preset=_presets, level=['medium', 'medium', 'heavy'], clean_share=0.35)
# A camera's night photos are grey.
_base_.train_dataloader.dataset.pipeline.insert(
    -2, dict(type='RandomGrayscale', prob=0.1, keep_channels=True, channel_weights=(0.114, 0.587, 0.299))
)
optim_wrapper = dict(optimizer=dict(lr=7e-4))
train_cfg = dict(max_iters=1800, val_interval=1800)
default_hooks = dict(checkpoint=dict(interval=600, save_best=None))
