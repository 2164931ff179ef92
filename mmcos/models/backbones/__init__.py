"""Backbones from timm. Each declares its `channels` and `strides`, and fetches weights only for training."""

from mmcos.models.backbones.timm_encoder import TimmEncoder
from mmcos.models.backbones.vit_pyramid import VitPyramid

__all__ = ['TimmEncoder', 'VitPyramid']
