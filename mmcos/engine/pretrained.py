"""Starting from pretrained weights, or saying why not."""

from typing import Any

import torch
from mmengine.runner import CheckpointLoader

from mmcos.errors import MmcosError, first_line
from mmcos.settings import typed_parts

_FIX = 'Name a local file with --cfg-options model.backbone.init_cfg.checkpoint=FILE.'


def initialise(model: Any) -> None:
    """Run `init_weights`. mmengine only warns when a backbone's file fits none of its weights."""
    inits = typed_parts(getattr(model.backbone, 'init_cfg', None))
    source = next((init['checkpoint'] for init in inits if init['type'] == 'Pretrained'), None)
    if source is None:
        model.init_weights()
        return
    try:
        checkpoint = CheckpointLoader.load_checkpoint(source, map_location='cpu')
        model.init_weights()
    except Exception as error:
        raise MmcosError(
            f'Could not load the pretrained weights {source} ({first_line(error)}). {_FIX}'
        ) from error
    # Backbones rename keys as they load, so look for the values.
    weights = checkpoint.get('state_dict', checkpoint.get('model', checkpoint))
    given = {_fingerprint(tensor) for tensor in weights.values() if isinstance(tensor, torch.Tensor)}
    kernels = [_fingerprint(tensor) in given for tensor in model.backbone.parameters() if tensor.ndim > 1]
    if 2 * sum(kernels) < len(kernels):
        raise MmcosError(f"{source} holds {sum(kernels)} of the backbone's {len(kernels)} kernels. {_FIX}")


def _fingerprint(tensor: torch.Tensor) -> tuple[float, ...]:
    return tuple(tensor.flatten()[:8].tolist())
