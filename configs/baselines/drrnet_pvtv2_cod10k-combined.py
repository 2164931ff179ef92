_base_ = '../drrnet/drrnet_pvtv2_cod10k.py'
from mmcos.settings import set_data

set_data(_base_, degradation='combined')
model = dict(shared_norms=True)  # as under NUN
