# COD10K + CAMO for training; CAMO, CHAMELEON, COD10K and NC4K for testing.
# Other configs change the task, size and degradation with mmcos.settings.set_data.
train_pipeline = [
    dict(type='LoadImage', at_least=(352, 352)),
    dict(type='LoadMask'),
    dict(type='RandomTrim', pixels=30),
    dict(type='ResizeInput', size=(352, 352)),
    dict(type='RandomFlip', prob=0.5),
    dict(type='RandomRotate', prob=0.2, degree=15, seg_pad_val=0),
    dict(type='RandomEnhance'),
    dict(type='Degrade', preset=None, level='medium'),
    dict(type='PackInputs'),
]
# The mask is loaded after the resize, so that it is scored at its own size.
test_pipeline = [
    dict(type='LoadImage'),
    dict(type='ResizeInput', size=(352, 352)),
    dict(type='Degrade', preset=None, level='medium', seed=0),
    dict(type='LoadMask'),
    dict(type='PackInputs'),
]
tta_pipeline = [
    *test_pipeline[:3],
    dict(
        type='TestTimeAug',
        transforms=[
            [dict(type='Resize', scale_factor=factor, keep_ratio=True) for factor in (1.0, 0.75, 1.25)],
            [dict(type='RandomFlip', prob=prob, direction='horizontal') for prob in (0.0, 1.0)],
            [dict(type='LoadMask')],
            [dict(type='PackInputs')],
        ],
    ),
]
train_dataloader = dict(
    batch_size=8,
    num_workers=4,
    sampler=dict(type='SeededSampler', shuffle=True),
    dataset=dict(
        type='ConcealedDataset',
        task='cod',
        data_root='data/cod',
        split='train',
        val_fraction=0.05,
        pipeline=train_pipeline,
    ),
)
test_dataloader = dict(
    batch_size=8,
    num_workers=2,
    sampler=dict(type='DefaultSampler', shuffle=False),
    # MMSegInferencer looks for mmcv's loader by name. The dataset reads with LoadImage in its place.
    dataset=dict(
        train_dataloader['dataset'],
        split='test',
        pipeline=[dict(type='LoadImageFromFile'), *test_pipeline[1:]],
    ),
)
val_dataloader = dict(test_dataloader, dataset=dict(test_dataloader['dataset'], split='val'))
val_evaluator = dict(type='CODEvaluator', metrics=[dict(type='CODMetric'), dict(type='RestorationMetric')])
test_evaluator = val_evaluator
val_cfg = dict(type='ValLoop')
test_cfg = dict(type='TestLoop')
del train_pipeline  # the loader has its own copy, so an edit to this one would do nothing
