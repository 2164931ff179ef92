# Table 14. To warm-start from the baseline, add --cfg-options load_from=ITS/model.pth
_base_ = '../baselines/segformer_b2_cod10k-combined.py'
model = dict(type='NUN', recompute='auto')
