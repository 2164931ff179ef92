"""A GPU that computes nothing: fake CUDA tensors under CUDA's autocast rules, and a count of their bytes.

It shows what a captured region does and how much memory a step holds at least. It shows nothing of kernels,
streams, Triton or numbers. It changes torch for good, so run it as a process:

    python tests/pretend_gpu.py sound CONFIG ...
    python tests/pretend_gpu.py fits GIB bf16|fp32 CONFIG ...
"""

import atexit
import ctypes
import sys
import weakref
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from unittest import mock

import torch
from mmengine.model import revert_sync_batchnorm
from mmengine.optim import OptimWrapper
from mmengine.registry import init_default_scope
from mmseg.registry import MODELS
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import mmcos.register  # noqa: F401
from mmcos.apis.run_config import load_config
from mmcos.engine.step import TrainingStep
from mmcos.inference.torch_backend import segment_bytes
from mmcos.models.serving import serve
from mmcos.nn.fast import FastPath
from mmcos.nn.norm import SharedNorm
from mmcos.nn.stepping import Stepper
from mmcos.nn.vit import TokenPyramid
from mmcos.runs import RunSpec

GPU, GIB, aten = torch.device('cuda:0'), 2**30, torch.ops.aten


class Card(TorchDispatchMode):
    def __init__(self, size):
        super().__init__()
        self.size, self.used, self.peak, self.storages = size, 0, 0, weakref.WeakSet()
        self.capturing, self.captured = False, 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **(kwargs or {}))
        if operation.namespace == 'prim':  # questions about a tensor, which the lines below ask too
            return result
        for tensor in filter(torch.is_tensor, tree_leaves(result)):
            if tensor.is_cuda and (storage := tensor.untyped_storage()) not in self.storages:
                self.storages.add(storage)
                weakref.finalize(storage, self.take, -storage.nbytes())
                self.take(storage.nbytes())
        if self.capturing:
            self.captured += 1
            on_host = [
                x for x in filter(torch.is_tensor, tree_leaves((args, kwargs, result))) if not x.is_cuda
            ]
            copies = operation in (aten.copy_.default, aten._to_copy.default)
            assert not any(copies or x.ndim for x in on_host), f'{operation} uses the host'
            is_random = torch.Tag.nondeterministic_seeded in operation.tags
            assert not is_random or 'attention' in str(operation), f'{operation} is random'
        return result

    def take(self, count):
        self.used += count
        if count > 0 and self.used > self.size:
            raise torch.OutOfMemoryError
        self.peak = max(self.peak, self.used)

    def capture(self, work):
        """Reading a value back fails by itself, as there is none."""
        self.capturing = True
        try:
            outputs = work()
        finally:
            self.capturing = False
        return lambda: outputs


HAS_CONTEXT = ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.c_void_p, ctypes.c_int8)(lambda hooks, device: True)
METHODS = (ctypes.c_void_p * 128)()


def answer_for_the_driver():
    """Autograd calls `hasPrimaryContext` of torch's CUDA hooks, in C++. They get a table of methods that says yes."""
    torch._C._ensureCUDADeviceGuardSet()
    library = ctypes.CDLL(str(Path(torch.__path__[0], 'lib/libtorch_cpu.so')))
    get_hooks = ctypes.CFUNCTYPE(ctypes.c_void_p)(('_ZN2at6detail12getCUDAHooksEv', library))
    table = ctypes.c_void_p.from_address(get_hooks())
    ctypes.memmove(METHODS, table.value, ctypes.sizeof(METHODS))
    # AcceleratorHooksInterface.h puts two destructors, isBuilt and isAvailable before it.
    METHODS[4] = ctypes.cast(HAS_CONTEXT, ctypes.c_void_p)
    atexit.register(setattr, table, 'value', table.value)
    table.value = ctypes.addressof(METHODS)


def attention(query, key, value, attn_mask=None, dropout_p=0.0, **_):
    """torch asks the driver which fused kernel to take."""
    dtype = torch.get_autocast_dtype('cuda') if torch.is_autocast_enabled('cuda') else query.dtype
    parts = (part.to(dtype) for part in (query, key, value))
    return aten._scaled_dot_product_efficient_attention(*parts, attn_mask, True, dropout_p)[0]


def convert(network, change, recurse=True):
    """torch would swap each parameter's content, which fake tensors do not allow."""
    for module in network.modules():
        for name, old in [*module.named_parameters(recurse=False), *module.named_buffers(recurse=False)]:
            new = change(old.detach())
            setattr(
                module,
                name,
                torch.nn.Parameter(new, old.requires_grad) if name in module._parameters else new,
            )
    return network


def measure(stepper, work, inputs, real=Stepper._measure):
    """The pass is made, but there are no values to compare."""
    real(stepper, work, inputs)
    return []


@contextmanager
def pretend_gpu(gib, bf16):
    card = Card(gib * GIB)
    stand_ins = {
        'torch.cuda.is_available': lambda: True,
        'torch.cuda.is_bf16_supported': lambda *_, **__: bf16,
        'torch.cuda._lazy_init': lambda: None,
        # A failed backward pass leaves work in autograd's queue, which a real card's own thread drops.
        'torch.cuda.empty_cache': lambda: torch.ones(1, requires_grad=True).sum().backward(),
        'torch.cuda.current_device': lambda: 0,
        'torch.cuda.device': lambda _: nullcontext(),
        'torch.cuda.mem_get_info': lambda _: (card.size - card.used, card.size),
        'torch.nn.functional.scaled_dot_product_attention': attention,
        'torch.nn.Module._apply': convert,
        'torch._subclasses.fake_tensor.FakeTensorMode.avoid_device_init': True,
        'mmcos.nn.graphs.capture': card.capture,
        'mmcos.nn.stepping.Stepper._measure': measure,
    }
    with ExitStack() as stack:
        for name, value in stand_ins.items():
            stack.enter_context(mock.patch(name, value))
        stack.enter_context(FakeTensorMode(allow_non_fake_inputs=True))
        stack.enter_context(torch.autograd.set_multithreading_enabled(False))
        yield stack.enter_context(card)


def build(cfg):
    init_default_scope('mmseg')
    with mock.patch('timm.layers.weight_init._trunc_normal_', lambda tensor, *_: tensor):  # which is slow
        model = revert_sync_batchnorm(MODELS.build(cfg.model))
    for module in model.modules():
        if isinstance(module, SharedNorm):
            module.decided = True  # or it would read its statistics
    return model


def to_card(model):
    """Tensors that are neither parameters nor buffers stay behind, as they really do."""
    return convert(
        model, lambda old: torch.empty_strided(old.shape, old.stride(), dtype=old.dtype, device=GPU)
    )


def start_training(model, fast):
    trained = [part for part in to_card(model).train().parameters() if part.requires_grad]
    return TrainingStep(model, OptimWrapper(torch.optim.SGD(trained[:1], 0.1)), fast, 0, 1000)


def batch(count, size):
    images = torch.empty(count, 3, *size, dtype=torch.uint8)
    return images, torch.empty(count, *size, dtype=torch.uint8), images.clone()


def check_sound(name):
    """Capture a training step that recomputes, and a prediction. Repeated blocks add nothing, so most are dropped."""
    model = build(load_config(name))
    for module in list(model.modules()):
        if 'blocks' in module._modules:
            module.blocks = module.blocks[:1]
        if isinstance(module, TokenPyramid):
            module.taps = [0] * 4
    with pretend_gpu(1000, bf16=True) as card:
        step, data = start_training(model, FastPath.choose(True, 'cuda')), batch(2, (64, 64))
        for module in step.fitter._recomputing:
            module.recompute = True
        step._learn(data, None, slice(0, 2))
        assert step.stepper.graph, f'{name} was not captured in training'
        in_training = card.captured
        backend = serve(model.eval(), [], FastPath.choose(True, 'cuda'))
        backend.stepper.after = 1

        def segment(photos):
            return segment_bytes(backend.model, backend.fast, photos.to(GPU), True, True)

        with torch.no_grad():
            logits, *_ = backend.stepper(segment, [data[0].permute(0, 2, 3, 1).contiguous()])
        assert backend.stepper.graph, f'{name} was not captured in prediction'
        assert logits.shape == (2, 64, 64, 1) and logits.dtype == torch.float32
    print(f'{name}: {in_training} and {card.captured - in_training} captured operations are sound')


def check_fits(name, gib, bf16):
    """Capture the step's first part. The passes that check it hold less, and are left out to save time."""
    cfg = load_config(name.removesuffix('+teacher'), {'model.clean_teacher': True} if '+' in name else {})
    model, count, size = build(cfg), cfg.train_dataloader.batch_size, RunSpec.of(cfg.train_dataloader).size
    one_pass = mock.patch('mmcos.nn.graphs.capture', lambda work: mock.Mock(return_value=work()))
    with pretend_gpu(gib, bf16) as card, mock.patch.object(Stepper, '_measure', lambda *_: []), one_pass:
        step, data = start_training(model, FastPath.choose(True, 'cuda')), batch(count, size)
        step.fitter.judge_room(step._forward, data)
        probe, resting = card.peak, card.used

        def first_part(part):
            assert card.used < resting + GIB / 8, 'a pass that had no room still holds memory'
            step._learn(data, None, part)
            raise StopIteration

        with suppress(StopIteration):
            step.fitter.in_parts(first_part, count)
        assert step.stepper.graph and probe < card.size / 2
    recomputes = any(module.recompute for module in step.fitter._recomputing)
    at_once = step.fitter.at_once or count
    print(f'{name}: {at_once} of {count} images at once, {recomputes=}, judged in {probe / GIB:.1f} GiB')


if __name__ == '__main__':
    answer_for_the_driver()
    if sys.argv[1] == 'sound':
        for config in sys.argv[2:]:
            check_sound(config)
    else:
        for config in sys.argv[4:]:
            check_fits(config, float(sys.argv[2]), sys.argv[3] == 'bf16')
