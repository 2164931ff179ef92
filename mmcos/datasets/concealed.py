"""One dataset class for every task and layout."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
from mmengine.dataset import BaseDataset, Compose
from mmseg.registry import DATASETS

from mmcos.datasets.batches import PHOTOS_IN_TURN, Draw
from mmcos.datasets.geometry import RandomTile
from mmcos.datasets.loading import LoadMask, Sample
from mmcos.folders import VAL_AT_LEAST, VAL_FRACTION, DataFolder, Pair, Sets, all_pairs
from mmcos.imaging.decoding import read_header
from mmcos.imaging.reading import find_bits, read_map
from mmcos.runs import sets_of

VALIDATION = 'val'
_UNLABELLED_FOR_EACH = 3  # pairs are repeated, so that the teacher's maps do not drown the truth
_MOST_TILES = 8  # from one decoding, which is one for each megapixel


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
        teacher_maps: the path of a teacher's map, by that of its photo. Photos that are in no pair are added.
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
        teacher_maps: Mapping[str, str] | None = None,
        pipeline: Sequence[dict[str, object] | Callable[[Sample], Sample]] = (),
        **kwargs: object,
    ) -> None:
        self.task, self.split, self.leave_out = task, split, set(leave_out)
        self.redraw_empty, self._teacher_maps = redraw_empty, dict(teacher_maps or {})
        self._cut: dict[tuple[int, int], list[Sample]] = {}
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
        samples = [self._sample(name, pair) for name, pairs in sets.items() for pair in pairs]
        maps, self._teacher_maps = self._teacher_maps, {}
        for sample in samples if maps else ():
            sample['teacher_map'] = maps.pop(sample['img_path'])
        unlabelled: list[Sample] = [
            dict(
                img_path=photo, seg_map_path=path, teacher_map=path, name=photo, bits=self.bits, seg_fields=[]
            )
            for photo, path in maps.items()
        ]
        return samples * max(len(unlabelled) // (_UNLABELLED_FOR_EACH * len(samples) or 1), 1) + unlabelled

    def filter_data(self) -> list[Sample]:
        return [sample for sample in super().filter_data() if sample['img_path'] not in self.leave_out]

    @cached_property
    def tiles_at_once(self) -> int:
        """How many tiles to cut from a photo once it is decoded. A large one takes longer than a tile's training."""
        if not any(isinstance(step, RandomTile) for step in self.pipeline.transforms):
            return 1
        some = (self.get_data_info(index)['img_path'] for index in range(0, len(self), len(self) // 20 + 1))
        return int(
            np.clip(np.median([np.prod(read_header(Path(path)).size) for path in some]) / 1e6, 1, _MOST_TILES)
        )

    def __getitem__(self, index: int | Draw) -> Sample:
        if not isinstance(index, tuple):
            return super().__getitem__(self._redrawn(index))
        # From `SeededSampler`. Stock transforms draw from numpy's global state.
        index, seed, *turn = index
        if turn:
            return self._tile(index, seed, *turn)
        np.random.seed(seed)
        return super().__getitem__(self._redrawn(index))

    def _tile(self, index: int, seed: int, turn: int, count: int) -> Sample:
        """The tiles wait for their turns, since they are far smaller than their photo."""
        if not (tiles := self._cut.pop((index, seed), [])):
            np.random.seed(seed)
            steps = self.pipeline.transforms
            first = next(place for place, step in enumerate(steps) if isinstance(step, RandomTile))
            photo = Compose(steps[:first])(self.get_data_info(self._redrawn(index)))
            tiles = [Compose(steps[first:])(dict(photo)) for _ in range(count)]
        if turn + 1 < len(tiles):
            self._cut[index, seed] = tiles
        if len(self._cut) > PHOTOS_IN_TURN:  # another worker has had its last turn
            del self._cut[next(iter(self._cut))]
        return tiles[turn]

    def _redrawn(self, index: int) -> int:
        if self.redraw_empty and np.random.rand() < self.redraw_empty:
            candidates = (index, *np.random.permutation(len(self)).tolist())
            return next(filter(self._shows_an_object, candidates), index)
        return index

    def _shows_an_object(self, index: int) -> bool:
        if index not in self._has_object:
            # What is remembered must draw no random numbers, or a resumed run would differ.
            info = self.get_data_info(index)
            taught = info.pop('teacher_map', None)
            mask = LoadMask()(info)['gt_seg_map'] == 1 if 'mask_paths' in info else read_map(taught) > 127
            self._has_object[index] = bool(mask.any())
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
