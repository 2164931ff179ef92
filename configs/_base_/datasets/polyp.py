# PraNet's split: Kvasir and CVC-ClinicDB for training, and five test sets.
_base_ = './cod.py'
from mmcos.settings import set_data

set_data(_base_, task='polyp', data_root='data/polyp')
