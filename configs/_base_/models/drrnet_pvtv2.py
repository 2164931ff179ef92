_base_ = './baseline_pvtv2.py'
model = dict(type='DRRNet', backbone=dict(norm_eval=False), decode_head=dict(type='DRRNetHead', channels=128))
