_base_ = '../baselines/baseline_r18_polyp-quick-combined.py'
model = dict(
    type='NUN',
    encode_stages=(1, 4),
    vss_width=32,
    prompt_every='stage',
    loss_consistency=dict(type='ConsistencyLoss', stages='sampled'),
)
