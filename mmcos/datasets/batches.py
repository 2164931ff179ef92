"""Training batches. A run's data is a function of its seed and its step alone, and is stacked in the workers."""

from collections.abc import Iterator
from itertools import count, islice

import numpy as np
import torch
from mmengine.dataset import DefaultSampler, pseudo_collate
from mmseg.registry import DATA_SAMPLERS

Draw = tuple[int, ...]  # an index, a seed and, where a photo gives several tiles, which of how many
# So many draws pass between two tiles of one photo. With the usual batches and workers, one worker gets both.
PHOTOS_IN_TURN = 64


@DATA_SAMPLERS.register_module()
class SeededSampler(DefaultSampler):
    """Yields each index with the seed of its augmentation, so workers and resuming change nothing."""

    span: range | None = None  # this rank's positions in a stream of epochs; None is one epoch

    def __iter__(self) -> Iterator[Draw]:
        if self.span is None:
            return self._one_epoch()
        # No more than leaves every photo its turn.
        if (tiles := min(getattr(self.dataset, 'tiles_at_once', 1), self.span.stop // self.num_samples)) > 1:
            return islice(self._in_turns(tiles), self.span.start, self.span.stop)
        first_epoch, offset = divmod(self.span.start, self.num_samples)
        return islice(self._epochs_from(first_epoch), offset, offset + len(self.span))

    def _in_turns(self, tiles: int) -> Iterator[Draw]:
        stream = self._epochs_from(0)
        while photos := list(islice(stream, PHOTOS_IN_TURN)):
            yield from ((*photo, turn, tiles) for turn in range(tiles) for photo in photos)

    def _one_epoch(self) -> Iterator[tuple[int, int]]:
        rng = np.random.default_rng([self.seed, self.epoch, self.rank])
        seeds = rng.integers(2**32, size=int(self.num_samples))
        return zip(super().__iter__(), seeds.tolist())

    def _epochs_from(self, first: int) -> Iterator[tuple[int, int]]:
        for epoch in count(first):
            self.set_epoch(epoch)
            yield from self._one_epoch()


def stacked_collate(items: list[dict]) -> dict[str, object]:
    """uint8 `images` and `clean` (B,3,H,W) in RGB, and `labels` (B,H,W). Uneven images stay as mmengine has them."""
    samples = [item['data_samples'] for item in items]
    if len({item['inputs'].shape for item in items}) > 1 or items[0]['inputs'].dtype != torch.uint8:
        return pseudo_collate(items)
    images = torch.stack([item['inputs'] for item in items]).flip(1)
    clean = [
        sample.gt_clean.data if 'gt_clean' in sample else image for sample, image in zip(samples, images)
    ]
    return dict(
        images=images,
        labels=torch.cat([sample.gt_sem_seg.data for sample in samples]).to(torch.uint8),
        clean=torch.stack(clean),
        data_samples=[dict(img_path=sample.get('img_path')) for sample in samples],
    )
