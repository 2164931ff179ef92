_base_ = './baseline_r18_polyp-quick.py'
from mmcos.settings import set_data

set_data(_base_, degradation='combined')
