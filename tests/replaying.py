"""A CUDA graph's behaviour on a CPU: one list of operations on fixed tensors, with every host value frozen."""

import torch
from mmengine.optim import OptimWrapper
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from mmcos.datasets.batches import stacked_collate
from mmcos.engine.step import TrainingStep
from mmcos.nn.fast import FastPath
from tests import tiny

REPLAYS = FastPath('cpu', tuned=True, replays=True)
# A graph cannot wait for a value, or copy one from the host.
HOST = ('_local_scalar_dense', 'nonzero', 'masked_select', 'lift_fresh', 'equal', 'is_nonzero')


class Recording(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls, self.numbers = [], []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        name = operation.__name__.split('.')[0]
        # `x[...] = 3` wraps its number in a tensor, which only `fill_` reads, on the host.
        if name == 'lift_fresh' and args[0].ndim == 0:
            self.numbers.append(args[0])
        else:
            assert name not in HOST, operation
            assert name == 'fill_' or not any(arg is number for arg in args for number in self.numbers), (
                operation
            )
        assert torch.Tag.nondeterministic_seeded not in operation.tags or 'attention' in str(operation), (
            operation
        )
        result = operation(*args, **(kwargs or {}))
        self.calls.append((operation, args, kwargs or {}, result))
        return result

    def signature(self):
        return [
            (call[0], repr([getattr(x, 'shape', x) for x in tree_leaves(call[1:3])])) for call in self.calls
        ]

    @torch.no_grad()
    def replay(self):
        for operation, args, kwargs, result in self.calls:
            if not operation.is_view and torch.Tag.inplace_view not in operation.tags:
                for kept, fresh in zip(tree_leaves(result), tree_leaves(operation(*args, **kwargs))):
                    if isinstance(kept, torch.Tensor) and kept.data_ptr() != fresh.data_ptr():
                        kept.copy_(fresh)


def capture(work):
    work()
    with Recording() as recording:
        outputs = work()

    def replay():
        recording.replay()
        return outputs

    return replay


def build(folder, kind='plain', options=None):
    return tiny.perturb(tiny.build(tiny.config(folder, kind, options=options).model))


def without_dropout(model):
    for module in model.modules():
        if isinstance(module, torch.nn.Dropout2d):
            module.p = 0
    return model


def stacked(count=2, seed=0, size=(tiny.SIZE, tiny.SIZE)):
    data = tiny.batch(count, size, seed)
    return stacked_collate([dict(zip(data, item)) for item in zip(*data.values())])


def make_step(model, fast, total=100, rate=0.05, **wrapper):
    optimiser = torch.optim.SGD([p for p in model.parameters() if p.requires_grad], rate)
    return TrainingStep(model.train(), OptimWrapper(optimiser, **wrapper), fast, 0, total)
