# Table 14. To warm-start from the baseline, add --cfg-options load_from=ITS/model.pth
_base_ = '../baselines/drrnet_pvtv2_cod10k-combined.py'
model = dict(type='NUN', recompute='auto')
