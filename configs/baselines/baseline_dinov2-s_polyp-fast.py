# How `polyp-fast` is used. It validates better at this size than at the one that it trains at.
_base_ = './baseline_dinov2-s_polyp-fast-training.py'
from mmcos.settings import set_data

set_data(_base_, size=288)
