_base_ = './baseline_pvtv2.py'
model = dict(
    type='NUN',
    stages=4,
    iterations=(4, 3, 3, 2),
    prompt=dict(type='LearnedPrompt'),
    quality=dict(type='LearnedQuality'),
    loss_mask=dict(type='StructureLoss'),
    loss_restoration=dict(type='RestorationLoss', distance='mse', loss_weight=1.0),
    loss_consistency=dict(type='ConsistencyLoss', stages='all', loss_weight=0.1),
)
