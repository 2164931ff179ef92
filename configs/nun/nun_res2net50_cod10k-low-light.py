_base_ = './nun_res2net50_cod10k.py'
from mmcos.settings import set_data

set_data(_base_, degradation='low-light')
