"""Feeding a run: a loop by steps that resumes at once, and batches that always leave their worker."""

import pickle
import shutil
from collections.abc import Callable
from contextlib import suppress
from itertools import chain, repeat
from multiprocessing.reduction import ForkingPickler
from pathlib import Path

from mmengine.config import ConfigDict
from mmengine.runner import IterBasedTrainLoop, Runner
from mmseg.registry import LOOPS
from torch.utils.data import get_worker_info

from mmcos.datasets.batches import SeededSampler
from mmcos.errors import MmcosError

_SHARED_MEMORY = Path('/dev/shm')  # on Linux
# Left for the batches that other workers are writing, and for the loaders' own queues.
_SPARE_BYTES = 2**29


@LOOPS.register_module()
class StepTrainLoop(IterBasedTrainLoop):
    """`IterBasedTrainLoop` decodes all the data that a resumed run skips. This one jumps past it."""

    def __init__(self, runner: Runner, dataloader: ConfigDict, **kwargs: object) -> None:
        dataloader = runner.build_dataloader(dataloader, seed=runner.seed)
        if not isinstance(dataloader.sampler, SeededSampler):
            raise MmcosError("StepTrainLoop needs train_dataloader.sampler=dict(type='SeededSampler').")
        # The parent starts reading at once, before it is known where the run resumes.
        dataloader.sampler.span = range(0)
        super().__init__(runner, dataloader, **kwargs)

    def run(self) -> object:
        batch = self.dataloader.batch_size
        self.dataloader.sampler.span = range(self.iter * batch, self.max_iters * batch)
        self.dataloader_iterator = chain(repeat(None, self.iter), self.dataloader)
        return super().run()


class Parcel:
    """A batch that is ready to leave a worker, and that arrives as the batch itself.

    torch moves a batch to shared memory in a thread that swallows errors, so a run with too little, as in Docker,
    would wait for ever. Here the batch then goes through the worker's pipe.
    """

    def __init__(self, batch: object) -> None:
        self.pickled = b''
        if not _SHARED_MEMORY.is_dir() or shutil.disk_usage(_SHARED_MEMORY).free > _SPARE_BYTES:
            with suppress(RuntimeError):
                self.pickled = bytes(ForkingPickler.dumps(batch))
        self.pickled = self.pickled or pickle.dumps(batch)

    def __reduce__(self) -> tuple[Callable[[bytes], object], tuple[bytes]]:
        return pickle.loads, (self.pickled,)


def parcelled(collate: Callable[[list], object], items: list) -> object:
    return Parcel(collate(items)) if get_worker_info() else collate(items)
