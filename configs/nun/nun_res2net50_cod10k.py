# Res2Net-50 v1b, as in SINet-V2 and PraNet.
_base_ = './nun_pvtv2_cod10k.py'
model = dict(backbone=dict(model_name='res2net50d.in1k'))
