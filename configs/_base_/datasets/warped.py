# The augmentation of the DINOv2 recipes. One image in ten is cropped to a part with no object.
_base_ = './cod.py'

_base_.train_dataloader.dataset.pipeline = [
    dict(type='LoadImage', at_least=(352, 352)),
    dict(type='LoadMask'),
    dict(type='RandomEmptyCrop', prob=0.1),
    dict(type='ResizeInput', size=(352, 352)),
    dict(type='RandomFlip', prob=0.5),
    dict(type='RandomWarp', zoom=1.45, shift=0.1, degrees=20),
    dict(
        type='RandomEnhance', brightness=(0.7, 1.3), contrast=(0.7, 1.3), colour=(0.5, 1.5), sharpness=(0, 2)
    ),
    dict(type='Degrade', preset=None, level='medium', clean_share=0.2),
    dict(type='PackInputs'),
]
train_dataloader = dict(batch_size=16)
