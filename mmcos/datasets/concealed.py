"""One dataset class for every task and layout."""

from collections.abc import Callable, Sequence

import numpy as np
from mmengine.dataset import BaseDataset
from mmseg.registry import DATASETS

from mmcos.datasets.loading import LoadMask, Sample
from mmcos.folders import VAL_AT_LEAST, VAL_FRACTION, DataFolder, Pair, Sets, all_pairs
from mmcos.imaging.reading import find_bits
from mmcos.runs import sets_of

VALIDATION = 'val'


@DATASETS.register_module()
class ConcealedDataset(BaseDataset):
    """The pairs of a split. All test sets are joined, and each sample names its own in `dataset_name`.

    Args:
        task: 'cod', 'polyp', 'glass', 'defect', 'salient', 'scribble' or 'custom'.
        split: 'train', 'val' or 'test'. `mmcos.folders.divide` explains 'val', and the arguments that shape it.
        bits: how many the 16-bit photos use. By default, it is found from the whole split.
        sets: the split's pairs, where they are known already.
        leave_out: the paths of images to skip.
        redraw_empty: how often, in training, an image with no object makes way for one that has some.
    """

    METAINFO = dict(classes=('background', 'object'), palette=[[0, 0, 0], [255, 64, 32]])

    def __init__(
        self,
        data_root: str,
        task: str = 'custom',
        split: str = 'train',
        val_fraction: float = VAL_FRACTION,
        val_seed: int = 0,
        val_at_least: int = VAL_AT_LEAST,
        bits: int | None = None,
        sets: Sets | None = None,
        leave_out: Sequence[str] = (),
        redraw_empty: float = 0.0,
        pipeline: Sequence[dict[str, object] | Callable[[Sample], Sample]] = (),
        **kwargs: object,
    ) -> None:
        self.task, self.split, self.leave_out = task, split, set(leave_out)
        self.redraw_empty = redraw_empty
        self._has_object: dict[int, bool] = {}
        self._dividing, self._sets, self.bits = (val_fraction, val_seed, val_at_least), sets, bits
        # MMSegInferencer finds the loader by mmcv's name, so configs keep that name and we read with ours.
        steps = [
            dict(type='LoadImage') if step == dict(type='LoadImageFromFile') else step for step in pipeline
        ]
        kwargs.setdefault('test_mode', split != 'train')
        kwargs.setdefault('serialize_data', split != VALIDATION)  # mmengine cannot serialise an empty list
        super().__init__(data_root=str(data_root), pipeline=steps, **kwargs)

    def load_data_list(self) -> list[Sample]:
        sets, self._sets = self._sets, None  # or every worker would get a copy
        if sets is None:
            sets = sets_of(DataFolder(self.data_root, self.task), self.split, *self._dividing)
        self.bits = self.bits or find_bits([pair.image for pair in all_pairs(sets)])
        return [self._sample(name, pair) for name, pairs in sets.items() for pair in pairs]

    def filter_data(self) -> list[Sample]:
        return [sample for sample in super().filter_data() if sample['img_path'] not in self.leave_out]

    def __getitem__(self, index: int | tuple[int, int]) -> Sample:
        if isinstance(index, tuple):
            # From `SeededSampler`. Stock transforms draw from numpy's global state.
            index, seed = index
            np.random.seed(seed)
        if self.redraw_empty and np.random.rand() < self.redraw_empty:
            candidates = (index, *np.random.permutation(len(self)).tolist())
            index = next(filter(self._shows_an_object, candidates), index)
        return super().__getitem__(index)

    def _shows_an_object(self, index: int) -> bool:
        if index not in self._has_object:
            self._has_object[index] = bool((LoadMask()(self.get_data_info(index))['gt_seg_map'] == 1).any())
        return self._has_object[index]

    def _sample(self, set_name: str, pair: Pair) -> Sample:
        return dict(
            dataset_name=VALIDATION if self.split == VALIDATION else set_name,
            name=pair.name,
            img_path=str(pair.image),
            seg_map_path=str(pair.masks[0]) if pair.masks else None,
            mask_paths=[str(path) for path in pair.masks],
            clean_path=pair.clean and str(pair.clean),
            scribble=self.task == 'scribble' and self.split != 'test',
            bits=self.bits,
            seg_fields=[],
        )
