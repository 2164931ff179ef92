# What `mmcos test CHECKPOINT` puts around a checkpoint's own model and pipeline.
_base_ = ['./datasets/cod.py', './default_runtime.py']
train_dataloader = val_dataloader = val_cfg = val_evaluator = None
