"""Files on disk: walking, pairing, layouts, splits, checks, and the guard on outputs."""

from mmcos.folders.benchmarks import TASKS
from mmcos.folders.checking import check_split
from mmcos.folders.copies import fingerprints, hashes
from mmcos.folders.dividing import VAL_AT_LEAST, VAL_FRACTION, Division, divide
from mmcos.folders.layouts import DataFolder, NoDataError, masks_among
from mmcos.folders.leaks import seen_among, trained_among
from mmcos.folders.measuring import object_sizes
from mmcos.folders.pairing import Pair, Sets, all_pairs, read_truth
from mmcos.folders.walking import list_images

__all__ = [
    'TASKS',
    'VAL_AT_LEAST',
    'VAL_FRACTION',
    'DataFolder',
    'Division',
    'NoDataError',
    'Pair',
    'Sets',
    'all_pairs',
    'check_split',
    'divide',
    'fingerprints',
    'hashes',
    'list_images',
    'masks_among',
    'object_sizes',
    'read_truth',
    'seen_among',
    'trained_among',
]
