_base_ = '../baselines/baseline_dinov2-s_cod.py'
model = dict(
    type='NUN',
    stages=2,
    iterations=(3, 1),
    prompt_every='stage',
    loss_restoration=dict(distance='l1', loss_weight=5.0),
    loss_consistency=None,
)
when_degraded = dict(model=dict(tone=True))
