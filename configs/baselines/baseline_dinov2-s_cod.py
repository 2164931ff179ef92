# The light head on DINOv2-S with adapters. The other DINOv2 recipes change only what their names say.
_base_ = [
    '../_base_/models/baseline_pvtv2.py',
    '../_base_/datasets/warped.py',
    '../_base_/schedules/adamw.py',
    '../_base_/default_runtime.py',
]
model = dict(
    backbone=dict(
        _delete_=True, type='VitPyramid', model_name='vit_small_patch14_dinov2.lvd142m', weights='hub'
    )
)
when_degraded = dict(model=dict(clean_teacher=True), degrade=dict(level=['light', 'medium', 'heavy']))
default_hooks = dict(logger=dict(log_metric_by_epoch=False), checkpoint=dict(interval=100))
log_processor = dict(by_epoch=False)
