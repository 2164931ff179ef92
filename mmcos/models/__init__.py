"""The networks as mmseg models."""

from mmcos.models.backbones import TimmEncoder, VitPyramid
from mmcos.models.data_preprocessor import MultiScalePreProcessor
from mmcos.models.heads import BinaryHead, DRRNetHead, NUNHead
from mmcos.models.losses import ConsistencyLoss, RestorationLoss, StructureLoss, UncertaintyLoss
from mmcos.models.segmentors import NUN, DRRNet, Segmentor, StockSegmentor, on_tensors
from mmcos.models.serving import ProbabilityTTAModel

__all__ = [
    'BinaryHead',
    'ConsistencyLoss',
    'DRRNet',
    'DRRNetHead',
    'MultiScalePreProcessor',
    'NUN',
    'NUNHead',
    'ProbabilityTTAModel',
    'RestorationLoss',
    'Segmentor',
    'StockSegmentor',
    'StructureLoss',
    'TimmEncoder',
    'UncertaintyLoss',
    'VitPyramid',
    'on_tensors',
]
