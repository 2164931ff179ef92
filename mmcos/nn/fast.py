"""The fast path. `fast=True` is the default, `False` is plain fp32, and `'compile'` also compiles."""

import os
import shutil
import sysconfig
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.utils._triton import has_triton

from mmcos.errors import MmcosError, first_line
from mmcos.log import logger

# Compiling takes up to five minutes, which a run of this many steps wins back.
COMPILE_FROM_STEPS = 10_000
# Repeated blocks share their compiled code: 41 PVT blocks are four graphs, and NUN's four stages are one.
_COMPILED_PARTS = (
    *('Block', 'PyramidDecoder', 'DRRNetDecoder', 'StructureLoss'),
    *('MaskStep', 'BackgroundStep', 'GradientStep', 'LearnedPrompt', 'LearnedQuality', 'Tone', 'UNet'),
)


def choose_device(name: str | None) -> torch.device:
    """A CUDA GPU if there is one, else the CPU. Apple's `mps` is used only when it is named."""
    try:
        device = torch.device(name or ('cuda' if torch.cuda.is_available() else 'cpu'))
        torch.empty(0, device=device)
    except (RuntimeError, AssertionError, ImportError) as error:
        raise MmcosError(f'Cannot use the device {name!r} ({first_line(error)}); try cpu.') from error
    return device


def cpu_has_bf16() -> bool:
    """Whether the CPU multiplies bf16 in hardware. Emulated, it is slower than fp32."""
    return torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported()


def can_compile_for_gpu() -> bool:
    """Triton must support the card, and it builds a Python module in C."""
    has_compiler = any(map(shutil.which, (os.environ.get('CC', 'gcc'), 'clang')))
    return has_compiler and Path(sysconfig.get_path('include'), 'Python.h').is_file() and has_triton()


@dataclass(frozen=True)
class FastPath:
    device: str
    tuned: bool = False  # channels-last, and folded layers in inference
    bf16: bool = False
    replays: bool = False  # CUDA graphs
    compiled: bool = False

    @classmethod
    def choose(cls, fast: bool | str, device: str, training_steps: int = 0) -> 'FastPath':
        if fast not in (True, False, 'compile'):
            raise MmcosError(f"fast is {fast!r}; use True, False or 'compile'.")
        if not fast or device not in ('cpu', 'cuda'):
            return cls(device)
        if device == 'cpu':
            return cls(device, tuned=True, bf16=cpu_has_bf16(), compiled=fast == 'compile')
        if fast == 'compile' and not can_compile_for_gpu():
            raise MmcosError(
                "Compiling for a GPU needs Triton, a C compiler and Python's headers; run without --compile."
            )
        compiled = fast == 'compile' or (training_steps >= COMPILE_FROM_STEPS and can_compile_for_gpu())
        return cls(device, True, torch.cuda.is_bf16_supported(False), replays=True, compiled=compiled)

    def lay_out(self, network: nn.Module) -> None:
        if self.tuned:
            network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def prepare_training(self, network: nn.Module) -> None:
        self.lay_out(network)
        if self.device == 'cpu':
            _subsample_before_pointwise(network)

    def lay_out_images(self, images: Tensor) -> Tensor:
        return images.contiguous(memory_format=torch.channels_last if self.tuned else torch.contiguous_format)

    def freeze(self, network: nn.Module) -> None:
        """Speed a network up for inference, in place. It can no longer be trained or saved."""
        if self.tuned:
            fold(network)
        self.lay_out(network)
        if self.bf16:
            # Autocast would convert every weight again for every batch.
            for module in network.modules():
                if isinstance(module, nn.Conv2d | nn.Linear):
                    module.to(torch.bfloat16)

    def compile(self, network: nn.Module) -> None:
        if self.compiled:
            logger.info('Compiling the model. This takes minutes, and later runs find it in a cache.')
            torch._dynamo.config.cache_size_limit = 64
            torch.backends.cudnn.benchmark = True  # it pays only in a job as long as this
            _compile_parts(network)

    def uncompiled(self) -> AbstractContextManager[object]:
        """For a shape that comes too seldom to be worth compiling."""
        return torch.compiler.set_stance('force_eager') if self.compiled else nullcontext()

    def precision(self) -> AbstractContextManager[object]:
        return torch.autocast(self.device, torch.bfloat16) if self.bf16 else nullcontext()


def fold(network: nn.Module) -> None:
    """Merge norms and low-rank adapters into the layers that they follow."""
    for module in list(network.eval().modules()):
        if merge := getattr(module, 'fold_for_inference', None):
            merge()


def _subsample_before_pointwise(network: nn.Module) -> None:
    """The same result without a stride, which oneDNN's backward pass gets wrong on a few channels, laid out last."""
    for layer in (module for module in network.modules() if isinstance(module, nn.Conv2d)):
        if layer.kernel_size == (1, 1) and layer.padding == (0, 0) and layer.stride != (1, 1):
            layer.register_forward_pre_hook(partial(_subsampled, layer.stride))
            layer.stride = (1, 1)


def _subsampled(stride: tuple[int, ...], _: nn.Module, inputs: tuple[Tensor]) -> Tensor:
    return nn.functional.avg_pool2d(inputs[0], 1, stride)


def _compile_parts(module: nn.Module) -> None:
    if type(module).__name__ in _COMPILED_PARTS:
        module.compile(dynamic=False)
    else:
        for child in module.children():
            _compile_parts(child)
