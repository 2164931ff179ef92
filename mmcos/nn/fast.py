"""The fast path: what the setting `fast` means on each device."""

import os
import shutil
import sysconfig
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple, TypeGuard

import torch
from timm.models import pvt_v2, vision_transformer
from torch import Tensor, nn

from mmcos.errors import MmcosError
from mmcos.log import logger
from mmcos.nn.devices import DOCTOR, keep_freed_memory
from mmcos.nn.int8 import Int8Linear, cpu_has_int8
from mmcos.nn.interface import FastPart, fast_parts, outermost

# Compiling takes up to five minutes, which a run of this many steps wins back.
COMPILE_FROM_STEPS = 10_000
_SETTINGS = (True, False, 'compile', 'no-compile')


def cpu_has_bf16() -> bool:
    """Whether the CPU multiplies bf16 in hardware. Emulated, it is slower than fp32."""
    return torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported()


def can_compile_for_gpu() -> bool:
    """Triton must support the card, and it builds a Python module in C."""
    has_compiler = any(map(shutil.which, (os.environ.get('CC', 'gcc'), 'clang')))
    has_triton = find_spec('triton') is not None and torch.cuda.get_device_capability() >= (7, 0)
    return has_compiler and has_triton and Path(sysconfig.get_path('include'), 'Python.h').is_file()


@dataclass(frozen=True)
class FastPath:
    device: str
    tuned: bool = False  # channels-last, and folded layers in inference
    bf16: bool = False
    replays: bool = False  # CUDA graphs
    compiled: bool = False
    int8: bool = False

    @classmethod
    def choose(cls, fast: bool | str, device: str, training_steps: int = 0) -> 'FastPath':
        if fast not in _SETTINGS:
            raise MmcosError(f"fast is {fast!r}; use True, False, 'compile' or 'no-compile'.")
        if not fast or device not in ('cpu', 'cuda'):
            return cls(device)
        if device == 'cpu':
            bf16 = cpu_has_bf16()
            return cls(device, True, bf16, compiled=fast == 'compile', int8=not bf16 and cpu_has_int8())
        if fast == 'compile' and not can_compile_for_gpu():
            raise MmcosError(
                "Compiling for a GPU needs Triton, a C compiler and Python's headers; run without --compile. "
                + DOCTOR
            )
        pays = fast != 'no-compile' and training_steps >= COMPILE_FROM_STEPS
        compiled = fast == 'compile' or (pays and can_compile_for_gpu())
        return cls(device, True, torch.cuda.is_bf16_supported(False), replays=True, compiled=compiled)

    @property
    def manner(self) -> str:
        if self.replays:
            return 'as a compiled CUDA graph' if self.compiled else 'as a CUDA graph'
        return 'compiled' if self.compiled else 'eagerly'

    def lay_out(self, network: nn.Module) -> None:
        if self.tuned:
            network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
            if self.device == 'cpu':
                keep_freed_memory()

    def prepare_training(self, network: nn.Module) -> None:
        self.lay_out(network)
        if self.device == 'cpu':
            _subsample_before_pointwise(network)
        for layer in filter(self._takes_int8, network.modules()):
            if not layer.weight.requires_grad:
                layer.to_int8()

    def lay_out_images(self, images: Tensor) -> Tensor:
        return images.contiguous(memory_format=torch.channels_last if self.tuned else torch.contiguous_format)

    def freeze(self, network: nn.Module) -> None:
        """Speed a network up for inference, in place. It can no longer be trained or saved."""
        # A layer at a time, so that the next one reuses the memory of the last one's fp32 weights.
        for module in network.eval().modules() if self.tuned else ():
            if isinstance(module, FastPart):
                module.fold_for_inference()
            if self._takes_int8(module):
                module.to_int8(keep_weight=False)
            elif self.bf16 and isinstance(module, nn.Conv2d | nn.Linear):
                module.to(torch.bfloat16)  # autocast would convert every weight again for every batch
        self.lay_out(network)

    def _takes_int8(self, module: nn.Module) -> TypeGuard[Int8Linear]:
        return self.int8 and isinstance(module, Int8Linear) and module.bears_int8

    def precision(self) -> AbstractContextManager[object]:
        return torch.autocast(self.device, torch.bfloat16) if self.bf16 else nullcontext()


def compile_blocks(network: nn.Module) -> None:
    logger.info(
        'Compiling the model. This takes minutes, and later runs find it in a cache (--no-compile skips it).'
    )
    torch._dynamo.config.cache_size_limit = 64
    torch.backends.cudnn.benchmark = True  # it pays only in a job as long as this
    for module in outermost(network, _is_compiled_whole):
        module.compile(dynamic=False)


def fold(network: nn.Module) -> None:
    """Merge norms and low-rank adapters into the layers that they follow."""
    for module in fast_parts(network.eval()):
        module.fold_for_inference()


class Subsample(NamedTuple):
    """A hook that does the work of a pointwise convolution's stride."""

    stride: tuple[int, ...]

    def __call__(self, _: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor:
        return nn.functional.avg_pool2d(inputs[0], 1, self.stride)


def _subsample_before_pointwise(network: nn.Module) -> None:
    """The same result without a stride, which oneDNN's backward pass gets wrong on a few channels, laid out last."""
    for layer in (module for module in network.modules() if isinstance(module, nn.Conv2d)):
        if layer.kernel_size == (1, 1) and layer.padding == (0, 0) and layer.stride != (1, 1):
            layer.register_forward_pre_hook(Subsample(layer.stride))  # type: ignore[arg-type]
            layer.stride = (1, 1)


def _is_compiled_whole(module: nn.Module) -> bool:
    """Repeated blocks share their compiled code: 41 PVT blocks are four graphs, and NUN's four stages are one."""
    is_ours = isinstance(module, FastPart) and module.compiled_whole
    return is_ours or isinstance(module, pvt_v2.Block | vision_transformer.Block)
