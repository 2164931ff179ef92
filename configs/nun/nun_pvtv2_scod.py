# Scribbles. Unlabelled pixels are ignored, and scribbles cannot score a validation slice.
_base_ = './nun_pvtv2_cod10k.py'
from mmcos.settings import change_steps, set_data

set_data(_base_, task='scribble', data_root='data/scod', val_fraction=0)
change_steps(_base_, 'RandomRotate', seg_pad_val=255)
