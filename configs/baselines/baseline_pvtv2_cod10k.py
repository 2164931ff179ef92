# NUN's backbone, head and recipe, without the unfolding.
_base_ = [
    '../_base_/models/baseline_pvtv2.py',
    '../_base_/datasets/cod.py',
    '../_base_/schedules/nun_120e.py',
    '../_base_/default_runtime.py',
]
train_dataloader = dict(batch_size=18)
