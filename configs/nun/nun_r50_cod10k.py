_base_ = './nun_pvtv2_cod10k.py'
model = dict(backbone=dict(model_name='resnet50.a1_in1k'))
