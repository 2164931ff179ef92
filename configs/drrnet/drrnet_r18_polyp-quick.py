_base_ = '../baselines/baseline_r18_polyp-quick.py'
model = dict(type='DRRNet', decode_head=dict(type='DRRNetHead', channels=32))
