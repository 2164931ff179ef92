"""One dataset class for every task and layout."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from mmengine.dataset import BaseDataset
from mmseg.registry import DATASETS

from mmcos.errors import MmcosError
from mmcos.folders.layouts import find_sets
from mmcos.folders.pairing import Pair

VALIDATION = 'val'


@DATASETS.register_module()
class ConcealedDataset(BaseDataset):
    """The pairs of a split. All test sets are joined, and each sample names its own in `dataset_name`.

    Args:
        task: 'cod', 'polyp', 'glass', 'defect', 'salient', 'scribble' or 'custom'.
        split: 'train', 'val' or 'test'. 'val' is the slice of the training set that 'train' leaves out.
    """

    METAINFO = dict(classes=('background', 'object'), palette=[[0, 0, 0], [255, 64, 32]])

    def __init__(
        self,
        data_root: str,
        task: str = 'custom',
        split: str = 'train',
        val_fraction: float = 0.05,
        val_seed: int = 0,
        pipeline: Sequence[Any] = (),
        **kwargs: Any,
    ) -> None:
        if not 0 <= val_fraction < 1:
            raise MmcosError(f'val_fraction is {val_fraction}; use a share from 0 to below 1, such as 0.05.')
        self.task, self.split, self.val_fraction, self.val_seed = task, split, val_fraction, val_seed
        # MMSegInferencer finds the loader by mmcv's name, so configs keep that name and we read with ours.
        steps = [
            dict(type='LoadImage') if step == dict(type='LoadImageFromFile') else step for step in pipeline
        ]
        kwargs.setdefault('test_mode', split != 'train')
        super().__init__(data_root=str(data_root), pipeline=steps, **kwargs)

    def load_data_list(self) -> list[dict[str, Any]]:
        sets = find_sets(self.data_root, self.task, 'train' if self.split == VALIDATION else self.split)
        for pairing in sets.values():
            if pairing.orphans:
                raise MmcosError(
                    f'{pairing.orphans[0]} has no mask. `mmcos check-data` lists all such files.'
                )
        samples = [self._sample(name, pair) for name, pairing in sets.items() for pair in pairing.pairs]
        if self.split == 'test':
            return samples
        order = np.random.default_rng(self.val_seed).permutation(len(samples))
        held_out = validation_count(len(samples), self.val_fraction)
        return [
            samples[i] for i in sorted(order[:held_out] if self.split == VALIDATION else order[held_out:])
        ]

    def __getitem__(self, index: int | tuple[int, int]) -> dict[str, Any]:
        if isinstance(index, tuple):
            # From `SeededSampler`. Stock transforms draw from numpy's global state.
            index, seed = index
            np.random.seed(seed)
        return super().__getitem__(index)

    def _sample(self, set_name: str, pair: Pair) -> dict[str, Any]:
        return dict(
            dataset_name=VALIDATION if self.split == VALIDATION else set_name,
            name=pair.name,
            img_path=str(pair.image),
            seg_map_path=str(pair.mask),
            clean_path=pair.clean and str(pair.clean),
            scribble=self.task == 'scribble' and self.split != 'test',
            seg_fields=[],
        )


def validation_count(pairs: int, fraction: float) -> int:
    return min(round(pairs * fraction), pairs - 1)
