"""Every gradient as a view of one buffer, so that one call zeroes, clips or exchanges them all."""

from collections.abc import Iterable

import torch
from mmengine.dist import get_world_size
from torch import Tensor, nn

_ALIGNMENT = 8  # values


class Gradients:
    def __init__(self, network: nn.Module) -> None:
        self.parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
        sizes = [-(-parameter.numel() // _ALIGNMENT) * _ALIGNMENT for parameter in self.parameters]
        self.flat = torch.zeros(sum(sizes), device=self.parameters[0].device)
        self.views = [
            part.as_strided(p.shape, p.stride()) for p, part in zip(self.parameters, self.flat.split(sizes))
        ]
        for parameter, view in zip(self.parameters, self.views):
            # A resumed run may be between two updates.
            parameter.grad = view if parameter.grad is None else view.copy_(parameter.grad)

    def add(self, loss: Tensor) -> None:
        """As `loss.backward()`, but with a few kernels for all the sums, and all or nothing."""
        found = torch.autograd.grad(loss, self.parameters, allow_unused=True)
        pairs = [(view, gradient) for view, gradient in zip(self.views, found) if gradient is not None]
        # One pair with other strides would make torch launch a kernel for every pair.
        for alike in (True, False):
            if chosen := [(view, new) for view, new in pairs if (view.stride() == new.stride()) == alike]:
                torch._foreach_add_([view for view, _ in chosen], [new for _, new in chosen])

    def average_over_processes(self) -> None:
        if get_world_size() > 1:
            torch.distributed.all_reduce(self.flat)
            self.flat.div_(get_world_size())

    def clip(
        self,
        parameters: Iterable[Tensor],
        max_norm: float | None = None,
        norm_type: float | str = 2,
        clip_value: float | None = None,
        **_: object,
    ) -> None:
        """Takes the arguments of torch's two clipping functions, and never waits for the device."""
        if clip_value is not None:
            self.flat.clamp_(-clip_value, clip_value)
        if max_norm is not None:
            self.flat.mul_(
                (max_norm / (torch.linalg.vector_norm(self.flat, float(norm_type)) + 1e-6)).clamp(max=1)
            )
