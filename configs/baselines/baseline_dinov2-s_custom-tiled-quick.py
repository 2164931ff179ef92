# For a CPU. Half of the backbone leaves time for more steps.
_base_ = './baseline_dinov2-s_custom-tiled.py'
model = dict(backbone=dict(depth=6))
train_cfg = dict(max_iters=2800, val_interval=700)
train_dataloader = dict(batch_size=8, num_workers=0)
val_dataloader = dict(num_workers=0)
test_dataloader = dict(num_workers=0)
