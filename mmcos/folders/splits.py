"""The pairs of a split, for callers that hold no `DataFolder`."""

from pathlib import Path

from mmcos.folders.dividing import divide, divide_by_position
from mmcos.folders.layouts import DataFolder
from mmcos.folders.pairing import Sets, all_pairs

__all__ = ['all_pairs', 'split_pairs']


def split_pairs(
    data_root: str | Path,
    task: str = 'custom',
    split: str = 'train',
    val_fraction: float = 0.05,
    val_seed: int = 0,
    val_at_least: int = 10,
    split_by: str = 'content',
) -> Sets:
    data = DataFolder(data_root, task)
    if split == 'test':
        return data.sets(split)
    if split_by == 'position':
        return getattr(divide_by_position(data, val_fraction, val_seed), split)
    return getattr(divide(data, val_fraction, val_seed, val_at_least), split)
