"""Choosing a device that works, and telling the user when it fails."""

import ctypes
import gc
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch

from mmcos.errors import MmcosError, first_line
from mmcos.log import logger

DOCTOR = '`mmcos doctor` checks this machine.'
_LOCAL_RANKS = ('LOCAL_RANK', 'SLURM_LOCALID', 'OMPI_COMM_WORLD_LOCAL_RANK')
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # settings of glibc's allocator


def choose_device(name: str | None) -> torch.device:
    """A CUDA GPU if there is one that works, else the CPU. Apple's `mps` is used only when it is named."""
    if not name and not (torch.cuda.is_available() and _gpu_works()):
        return torch.device('cpu')
    own = _own_gpu() if not name or name == 'cuda' else name
    if fault := _fault_of(own):
        raise MmcosError(f'Cannot use the device {own!r} ({fault}); try cpu. {DOCTOR}')
    return torch.device(own)


def _own_gpu() -> str:
    """Each process of a launcher takes a card of its own."""
    rank = max(int(os.environ.get(key, 0)) for key in _LOCAL_RANKS)  # launchers may be nested
    return f'cuda:{rank % torch.cuda.device_count()}' if rank and torch.cuda.is_available() else 'cuda'


@cache
def _gpu_works() -> bool:
    if fault := _fault_of(_own_gpu()):
        logger.warning(
            f'torch {torch.__version__} cannot use the GPU ({fault}), so the CPU is used. {DOCTOR}'
        )
    return not fault


def _fault_of(name: str) -> str | None:
    """Only a kernel shows whether this torch was built for the card."""
    try:
        torch.ones(1, device=name).add_(1).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        return first_line(error)
    return None


def is_out_of_memory(error: BaseException) -> bool:
    """The driver, cuBLAS, cuDNN and `mps` say so only in words."""
    said = any(words in first_line(error) for words in ('out of memory', '_ALLOC_FAILED'))
    return isinstance(error, torch.OutOfMemoryError) or (isinstance(error, RuntimeError) and said)


def release_memory() -> None:
    gc.collect()
    torch.cuda.empty_cache()


def keep_freed_memory() -> None:
    """glibc hands a pass's activations back to the system, and paging them in again is an eighth of the next."""
    if platform.libc_ver()[0] == 'glibc':
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 2**26)
        ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


@contextmanager
def device_errors() -> Iterator[None]:
    """What the device itself reports is no fault of the user's code, and needs no traceback."""
    try:
        yield
    except RuntimeError as error:
        if is_out_of_memory(error):
            remedy = 'Close what else uses it, or take a smaller model or --device cpu.'
            raise MmcosError(f'The GPU is out of memory. {remedy} {DOCTOR}') from error
        if isinstance(error, torch.AcceleratorError):
            remedy = 'Try --no-fast or --device cpu.'
            raise MmcosError(f'The GPU failed ({first_line(error)}). {remedy} {DOCTOR}') from error
        raise
