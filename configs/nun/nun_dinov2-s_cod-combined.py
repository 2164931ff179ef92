_base_ = './nun_dinov2-s_cod.py'
from mmcos.settings import set_data

set_data(_base_, degradation='combined')
