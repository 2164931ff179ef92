"""Hold a pretrained network inside a model without making it a part of that model."""

import torch
from torch import Tensor, nn


class Frozen:
    """A network that is only ever called: in eval mode, with no gradient or autocast, where its input is.

    This is no `nn.Module`, so its owner's `state_dict`, `parameters`, `train` and `to` never reach the
    network, and neither do optimisers, checkpoints or DDP. Copies of the owner share it.
    """

    def __init__(self, network: nn.Module) -> None:
        self.network = network.eval().requires_grad_(False)

    @torch.compiler.disable
    def __call__(self, images: Tensor) -> Tensor:
        """Return the network's fp32 output for (B, 3, H, W) images, in the range that it expects."""
        if next(self.network.parameters()).device != images.device:
            # Weights that were moved in inference mode would be bound to that mode.
            with torch.inference_mode(False):
                self.network.to(images.device)
        with torch.no_grad(), torch.autocast(images.device.type, enabled=False):
            return self.network(images.float().contiguous()).float()

    def __deepcopy__(self, memo: dict[int, object]) -> 'Frozen':
        return self
