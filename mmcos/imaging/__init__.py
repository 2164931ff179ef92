"""Reading, writing, degrading and drawing pixels, without torch."""

from mmcos.imaging.degradations import LEVELS, PRESETS, degrade, rng_for
from mmcos.imaging.masks import read_mask
from mmcos.imaging.reading import read_image
from mmcos.imaging.writing import write_image

__all__ = ['LEVELS', 'PRESETS', 'degrade', 'read_image', 'read_mask', 'rng_for', 'write_image']
