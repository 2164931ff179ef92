# The paper's clean recipe. Where a card has no room for 18 images, activations are recomputed.
_base_ = [
    '../_base_/models/nun_pvtv2.py',
    '../_base_/datasets/cod.py',
    '../_base_/schedules/nun_120e.py',
    '../_base_/default_runtime.py',
]
model = dict(rebuild=True, recompute='auto')
train_dataloader = dict(batch_size=18)
