# Trains the restoration of 0.2.0's `camouflage-degraded` on, with a tone step and with night photos.
# `mmcos models camouflage-degraded` has the commands.
_base_ = './nun_dinov2-b_cod-combined.py'
from mmcos.settings import change_steps, set_data

# Having seen haze only in the dark, the tone step would take a bright hazy photo for a clean one.
_presets = [*2 * ['combined'], *3 * ['night'], 'haze', 'low-light']
# Light haze is left out, as many clean photos under water look just like it.
change_steps(_base_, 'Degrade', preset=_presets, level=['medium', 'heavy'], clean_share=0.4)
# The rest of the model stays as it is, so one small pass of the backbone, with no gradient, is enough.
set_data(_base_, size=192)
model = dict(clean_teacher=False, encode_stages=(1,), loss_mask=dict(loss_weight=0), loss_background=None)
_learning = {f'unfolding.{part}': dict(lr_mult=1) for part in ('tone', 'restorers', 'prompt')}
optim_wrapper = dict(
    paramwise_cfg=dict(custom_keys=dict(_delete_=True, **{'': dict(lr_mult=0)}, **_learning))
)
train_cfg = dict(max_iters=1100, val_interval=1100)
train_dataloader = dict(batch_size=8, num_workers=0)
val_dataloader = val_cfg = val_evaluator = None
default_hooks = dict(checkpoint=dict(save_best=None))
