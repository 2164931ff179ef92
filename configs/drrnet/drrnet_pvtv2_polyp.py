# Table VII.
_base_ = './drrnet_pvtv2_cod10k.py'
from mmcos.settings import set_data

set_data(_base_, task='polyp', data_root='data/polyp')
