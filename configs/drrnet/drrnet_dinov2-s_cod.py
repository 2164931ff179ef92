_base_ = '../baselines/baseline_dinov2-s_cod.py'
model = dict(type='DRRNet', decode_head=dict(type='DRRNetHead', channels=32))
