# Trains the `polyp` of mmcos 0.2.0 on, with PolypGen and its healthy frames. `mmcos models polyp` has the commands.
_base_ = './drrnet_dinov2-b_polyp.py'
from mmcos.settings import set_data

set_data(_base_, task='custom', data_root='data/polyp-tuning')
train_dataloader = dict(
    batch_size=8,
    num_workers=0,
    dataset=dict(
        pipeline=[
            dict(type='LoadImage', at_least=(352, 352)),
            dict(type='LoadMask'),
            dict(type='RandomEmptyCrop', prob=0.08),
            dict(type='RandomTrim', share=0.2),  # so that a frame's shape and border say little
            dict(type='ResizeInput', size=(352, 352)),
            dict(type='RandomFlip', prob=0.5),
            dict(type='RandomWarp', zoom=1.3, shift=0.05, degrees=180),
            dict(
                type='RandomEnhance',
                brightness=(0.7, 1.3),
                contrast=(0.7, 1.3),
                colour=(0.5, 1.5),
                sharpness=(0, 2),
            ),
            dict(type='Degrade', preset=None, level='medium', clean_share=0.2),
            dict(type='PackInputs'),
        ]
    ),
)
val_dataloader = dict(num_workers=0)
optim_wrapper = dict(optimizer=dict(lr=3e-4))
train_cfg = dict(max_iters=300, val_interval=300)
default_hooks = dict(logger=dict(interval=5), checkpoint=dict(interval=25))
