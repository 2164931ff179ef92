# Table 13's standalone DeRUN: no mask losses, and no X2.
_base_ = './nun_pvtv2_cod10k-combined.py'
model = dict(guidance=False, encode_stages=(1,), loss_mask=dict(loss_weight=0), loss_consistency=None)
default_hooks = dict(checkpoint=dict(save_best='val/psnr'))
