"""Segmentors. Each has `segment` and `losses` on tensors alone, which is all that the rest of mmcos calls."""

from mmcos.models.segmentors.base import DRRNet, Segmentor
from mmcos.models.segmentors.nun import NUN
from mmcos.models.segmentors.stock import StockSegmentor, on_tensors

__all__ = ['NUN', 'DRRNet', 'Segmentor', 'StockSegmentor', 'on_tensors']
