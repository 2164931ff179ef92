# The paper's whole model, in the short run of our ablation.
_base_ = '../baselines/baseline_r50_cod-short-combined.py'
model = dict(type='NUN')
