_base_ = '../baselines/baseline_r18_polyp-quick.py'
model = dict(
    type='NUN',
    rebuild=True,
    encode_stages=(1, 4),
    vss_width=32,
    prompt_every='stage',
    loss_consistency=dict(type='ConsistencyLoss', stages='sampled'),
)
