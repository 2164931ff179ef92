_base_ = './nun_r18_polyp-quick-combined.py'
model = dict(loss_restoration=dict(type='RestorationLoss', distance='l1', loss_weight=5.0))
