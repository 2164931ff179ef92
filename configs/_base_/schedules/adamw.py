# The ViT's adapters learn at half the rate of the new layers.
optim_wrapper = dict(
    type='OptimWrapper',
    constructor='GroupedOptimWrapperConstructor',
    optimizer=dict(type='AdamW', lr=1e-3, weight_decay=0.05),
    paramwise_cfg=dict(custom_keys={'backbone.vit.': dict(lr_mult=0.5)}, decay_kernels_only=True),
    clip_grad=dict(max_norm=5.0),
)
param_scheduler = [dict(type='WarmupCosineLR', warm_up=0.05, by_epoch=False)]
train_cfg = dict(type='StepTrainLoop', max_iters=1500, val_interval=250)
