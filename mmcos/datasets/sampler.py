"""A sampler that makes a run's data a function of its seed and its step alone."""

from collections.abc import Iterator
from itertools import count, islice

import numpy as np
from mmengine.dataset import DefaultSampler
from mmseg.registry import DATA_SAMPLERS


@DATA_SAMPLERS.register_module()
class SeededSampler(DefaultSampler):
    """Yields each index with the seed of its augmentation, so workers and resuming change nothing."""

    span: range | None = None  # this rank's positions in a stream of epochs; None is one epoch

    def __iter__(self) -> Iterator[tuple[int, int]]:
        if self.span is None:
            return self._one_epoch()
        first_epoch, offset = divmod(self.span.start, self.num_samples)
        return islice(self._epochs_from(first_epoch), offset, offset + len(self.span))

    def _one_epoch(self) -> Iterator[tuple[int, int]]:
        rng = np.random.default_rng([self.seed, self.epoch, self.rank])
        seeds = rng.integers(2**32, size=int(self.num_samples))
        return zip(super().__iter__(), seeds.tolist())

    def _epochs_from(self, first: int) -> Iterator[tuple[int, int]]:
        for epoch in count(first):
            self.set_epoch(epoch)
            yield from self._one_epoch()
