# The paper's recipe.
_base_ = [
    '../_base_/models/drrnet_pvtv2.py',
    '../_base_/datasets/cod.py',
    '../_base_/schedules/drrnet_80e.py',
    '../_base_/default_runtime.py',
]
from mmcos.settings import set_data

set_data(_base_, size=384)
