# For a CPU.
_base_ = './baseline_dinov2-s_custom-tiled.py'
train_cfg = dict(max_iters=2000, val_interval=1000)
train_dataloader = dict(batch_size=8, num_workers=0)
val_dataloader = dict(num_workers=0)
test_dataloader = dict(num_workers=0)
