_base_ = './nun_pvtv2_gdd.py'
from mmcos.settings import set_data

set_data(_base_, degradation='combined')
