# Your own folder of images and masks, on a CPU.
_base_ = './nun_r18_polyp-quick.py'
from mmcos.settings import set_data

set_data(_base_, task='custom', data_root='data/custom')
model = dict(rebuild=False)  # the images may be degraded
