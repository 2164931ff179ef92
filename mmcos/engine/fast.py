"""The fast path. `fast=True` is the default, `False` is plain fp32, and `'compile'` is for long jobs."""

from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from mmengine.logging import print_log
from torch import nn

from mmcos.errors import MmcosError


def cpu_has_bf16() -> bool:
    """Whether the CPU multiplies bf16 in hardware. Emulated, it is slower than fp32."""
    return torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported()


@dataclass(frozen=True)
class FastPath:
    device: str
    tuned: bool = False  # channels-last weights, and folded norms in inference
    bf16: bool = False
    compiled: bool = False

    @classmethod
    def choose(cls, fast: bool | str, device: str) -> 'FastPath':
        if fast not in (True, False, 'compile'):
            raise MmcosError(f"fast is {fast!r}; use True, False or 'compile'.")
        if fast and device == 'cpu':
            return cls(device, tuned=True, bf16=cpu_has_bf16(), compiled=fast == 'compile')
        # On a GPU, mixed precision is slower than fp32 until CUDA graphs hide its launches.
        if fast == 'compile' and device == 'cuda':
            return cls(device, tuned=True, bf16=torch.cuda.is_bf16_supported(False), compiled=True)
        return cls(device)

    def lay_out(self, model: Any) -> None:
        if self.tuned:
            model.to(memory_format=torch.channels_last)

    def apply(self, model: Any, frozen: bool) -> None:
        """Speed a segmentor up in place. A `frozen` one can no longer be trained or saved."""
        if frozen and self.tuned:
            for module in list(model.eval().modules()):
                if hasattr(module, 'fold_for_inference'):
                    module.fold_for_inference()
        self.lay_out(model)
        if frozen and self.bf16:
            # Autocast would convert every weight again for every batch.
            for module in model.modules():
                if isinstance(module, nn.Conv2d | nn.Linear):
                    module.to(torch.bfloat16)
        if self.compiled:
            self._compile(model)
        if self.bf16:
            forward, postprocess = model.forward, model.postprocess_result

            def mixed_forward(*args: Any, **kwargs: Any) -> Any:
                with self.step():
                    return forward(*args, **kwargs)

            model.forward = mixed_forward
            model.postprocess_result = lambda logits, samples=None: postprocess(logits.float(), samples)

    def step(self) -> Any:
        """The context of one forward pass."""
        if self.compiled and self.device == 'cuda':
            torch.compiler.cudagraph_mark_step_begin()
        return torch.autocast(self.device, torch.bfloat16) if self.bf16 else nullcontext()

    def _compile(self, model: Any) -> None:
        print_log(
            'Compiling the model at its first batch. This takes minutes, and is cached for later runs.',
            'current',
        )
        if hasattr(model, 'unfolding'):
            parts = [model.unfolding]
        else:
            parts = [model.backbone, getattr(model.decode_head, 'decoder', None)]
        for part in parts:
            if part is not None:
                part.compile(dynamic=False, mode='reduce-overhead' if self.device == 'cuda' else None)
