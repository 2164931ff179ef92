_base_ = './baseline_pvtv2_cod10k-combined.py'
model = dict(
    shared_norms=True,  # as under NUN
    backbone=dict(model_name='resnet50.a1_in1k'),
    decode_head=dict(
        type='UPerHead',
        in_index=[0, 1, 2, 3],
        channels=256,
        norm_cfg=dict(type='SyncBN'),
        num_classes=2,
        out_channels=1,
        threshold=0.5,
        loss_decode=dict(type='StructureLoss'),
    ),
)
