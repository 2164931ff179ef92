# NUN's backbone and head, without the unfolding. Its BatchNorm statistics are frozen, as NUN's are.
model = dict(
    type='Segmentor',
    data_preprocessor=dict(
        type='SegDataPreProcessor',
        mean=[123.675, 116.28, 103.53],
        std=[58.395, 57.12, 57.375],
        bgr_to_rgb=True,
        size_divisor=1,
    ),
    backbone=dict(type='TimmEncoder', model_name='pvt_v2_b4.in1k', weights='hub', norm_eval=True),
    decode_head=dict(type='NUNHead', channels=64),
    test_cfg=dict(mode='whole'),
)
