_base_ = './nun_pvtv2_cod10k.py'
model = dict(
    backbone=dict(model_name='res2net50_26w_4s.in1k'), decode_head=dict(in_channels=[256, 512, 1024, 2048])
)
