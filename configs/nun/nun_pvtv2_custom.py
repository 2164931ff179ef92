# Your own folder of images and masks. With a clean/ folder, its images are the restoration targets.
_base_ = './nun_pvtv2_cod10k.py'
from mmcos.settings import set_data

set_data(_base_, task='custom', data_root='data/custom')
model = dict(rebuild=False)  # the images may be degraded
