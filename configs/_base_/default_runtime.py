custom_imports = dict(imports=['mmcos.register'])
default_scope = 'mmseg'
fast = True  # False is plain fp32; 'compile' also compiles
randomness = dict(seed=0)
env_cfg = dict(
    mp_cfg=dict(opencv_num_threads=0),
    dist_cfg=dict(backend='nccl'),
)
visualizer = dict(
    type='SegLocalVisualizer',
    vis_backends=[dict(type='LocalVisBackend'), dict(type='TensorboardVisBackend')],
)
default_hooks = dict(
    logger=dict(type='LoggerHook', interval=25),
    checkpoint=dict(type='SafeCheckpointHook', interval=1, max_keep_ckpts=2, save_best='val/s_measure'),
    step=dict(type='StepGuardHook'),
    fast=dict(type='FastPathHook'),
    visualization=dict(type='PictureHook'),
)
log_processor = dict(by_epoch=True)
tta_model = dict(type='ProbabilityTTAModel')
load_from = None
resume = False
