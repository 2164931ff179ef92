# Zero-shot defects: test a checkpoint of nun_pvtv2_cod10k with this config.
_base_ = './nun_pvtv2_cod10k.py'
from mmcos.settings import set_data

set_data(_base_, task='defect', data_root='data/cds2k')
train_dataloader = train_cfg = optim_wrapper = param_scheduler = None
val_dataloader = val_cfg = val_evaluator = None
