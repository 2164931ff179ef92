# The paper's clean recipe. Recomputing activations makes room for 18 images on a card.
_base_ = [
    '../_base_/models/nun_pvtv2.py',
    '../_base_/datasets/cod.py',
    '../_base_/schedules/nun_120e.py',
    '../_base_/default_runtime.py',
]
model = dict(recompute=True)
train_dataloader = dict(batch_size=18)
