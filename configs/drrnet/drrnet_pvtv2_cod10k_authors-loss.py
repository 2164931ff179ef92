# The loss that the authors trained with, which is not the paper's Eq. 9.
_base_ = './drrnet_pvtv2_cod10k.py'
model = dict(
    decode_head=dict(
        output_weights=(1 / 16, 1 / 8, 1 / 4, 1 / 2, 1),
        loss_final=dict(type='UncertaintyLoss', loss_weight=2.0),
    )
)
optim_wrapper = dict(clip_grad=dict(type='value', clip_value=0.5))
