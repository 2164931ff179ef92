"""Decode heads with one output channel."""

from mmcos.models.decode_heads.binary import BinaryHead
from mmcos.models.decode_heads.drrnet_head import DRRNetHead
from mmcos.models.decode_heads.nun_head import NUNHead

__all__ = ['BinaryHead', 'DRRNetHead', 'NUNHead']
