_base_ = './baseline_pvtv2_cod10k-combined.py'
checkpoint = (
    'https://download.openmmlab.com/mmsegmentation/v0.5/pretrain/segformer/mit_b2_20220624-66e8bf70.pth'
)
model = dict(
    shared_norms=True,  # as under NUN
    backbone=dict(
        _delete_=True,
        type='MixVisionTransformer',
        embed_dims=64,
        num_heads=[1, 2, 5, 8],
        num_layers=[3, 4, 6, 3],
        drop_path_rate=0.1,
        init_cfg=dict(type='Pretrained', checkpoint=checkpoint),
    ),
    decode_head=dict(
        type='SegformerHead',
        in_index=[0, 1, 2, 3],
        channels=256,
        norm_cfg=dict(type='SyncBN'),
        num_classes=2,
        out_channels=1,
        threshold=0.5,
        loss_decode=dict(type='StructureLoss'),
    ),
)
del checkpoint
