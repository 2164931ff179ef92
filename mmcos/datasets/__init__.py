"""The dataset class and its transforms."""

from mmcos.datasets.batches import SeededSampler
from mmcos.datasets.concealed import ConcealedDataset
from mmcos.datasets.degrading import Degrade
from mmcos.datasets.enhancing import RandomEnhance
from mmcos.datasets.geometry import (
    RandomEmptyCrop,
    RandomTile,
    RandomTrim,
    RandomWarp,
    ResizeInput,
    TileInput,
)
from mmcos.datasets.loading import LoadImage, LoadMask, PackInputs

__all__ = [
    'ConcealedDataset',
    'Degrade',
    'LoadImage',
    'LoadMask',
    'PackInputs',
    'RandomEmptyCrop',
    'RandomEnhance',
    'RandomTile',
    'RandomTrim',
    'RandomWarp',
    'ResizeInput',
    'SeededSampler',
    'TileInput',
]
