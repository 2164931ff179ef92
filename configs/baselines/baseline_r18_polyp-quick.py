# A small recipe for a CPU. The other quick configs change only the model.
_base_ = [
    '../_base_/models/baseline_pvtv2.py',
    '../_base_/datasets/cod.py',
    '../_base_/schedules/cosine.py',
    '../_base_/default_runtime.py',
]
from mmcos.settings import set_data

set_data(_base_, task='polyp', data_root='data/polyp', size=128)
model = dict(backbone=dict(model_name='resnet18.a1_in1k'))
when_degraded = dict(model=dict(clean_teacher=True), degrade=dict(clean_share=0.2))
train_dataloader = dict(num_workers=0)
val_dataloader = dict(num_workers=0)
test_dataloader = dict(num_workers=0)
default_hooks = dict(
    logger=dict(log_metric_by_epoch=False), checkpoint=dict(interval=175, save_best='val/dice')
)
log_processor = dict(by_epoch=False)
