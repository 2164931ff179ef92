"""A loop by steps that resumes at once."""

from itertools import chain, repeat

from mmengine.config import ConfigDict
from mmengine.runner import IterBasedTrainLoop, Runner
from mmseg.registry import LOOPS

from mmcos.datasets.sampler import SeededSampler
from mmcos.errors import MmcosError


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
