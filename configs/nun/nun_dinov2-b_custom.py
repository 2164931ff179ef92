_base_ = './nun_dinov2-b_cod.py'
from mmcos.settings import set_data

set_data(_base_, task='custom', data_root='data/custom')
model = dict(tone=True)
