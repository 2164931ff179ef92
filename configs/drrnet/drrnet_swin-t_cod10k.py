# On mmseg's Swin-T.
_base_ = './drrnet_pvtv2_cod10k.py'
checkpoint = 'https://download.openmmlab.com/mmsegmentation/v0.5/pretrain/swin/swin_tiny_patch4_window7_224_20220317-1cdeb081.pth'
model = dict(
    backbone=dict(
        _delete_=True, type='SwinTransformer', init_cfg=dict(type='Pretrained', checkpoint=checkpoint)
    ),
)
del checkpoint
