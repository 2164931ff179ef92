"""Whether weights belong in a model."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from mmcos.errors import MmcosError
from mmcos.nn.norm import PER_SAMPLE_MARK, SharedNorm

_COUNTER = '.num_batches_tracked'
_REBUILDS = 'unfolding.rebuilds'
_OPTIONAL = (_COUNTER, _REBUILDS)  # their modules have a value for weights that lack them


def load_weights(
    model: nn.Module, weights: Mapping[str, Tensor], source: object, warm_start: bool = False
) -> None:
    """Refuse weights of another model, and load the rest. A warm start needs only the whole backbone."""
    fitting = check_fit(model, weights, source, warm_start)
    if warm_start:
        fitting.pop(_REBUILDS, None)  # a new run does as its config says
    model.load_state_dict({**model.state_dict(), **fitting} if warm_start else fitting, strict=False)


def check_fit(
    model: nn.Module, weights: Mapping[str, Tensor], source: object, warm_start: bool = False
) -> dict[str, Tensor]:
    """Returns the weights that have a place in the model."""
    own = {key: tensor.shape for key, tensor in model.state_dict().items()}
    given = {key.removeprefix('module.'): tensor for key, tensor in weights.items()}
    shapes = {key: tensor.shape for key, tensor in given.items()}
    keys = [key for key in {**own, **given} if not warm_start or key.startswith('backbone.')]
    if faults := [key for key in keys if own.get(key) != shapes.get(key) and not key.endswith(_OPTIONAL)]:
        raise MmcosError(
            f'{source} does not fit this model: {len(faults)} weights are missing, spare or of another shape, '
            f'such as {faults[0]}.'
        )
    if name := non_finite(weights):
        raise MmcosError(f'{source} holds non-finite weights, in {name}.')
    marked = (key for key in own if key.endswith(_COUNTER) and key in given and given[key] == PER_SAMPLE_MARK)
    for name in (key.removesuffix(_COUNTER) for key in marked):
        if not isinstance(model.get_submodule(name), SharedNorm):
            raise MmcosError(
                f'{source} holds {name}, which was trained as a GroupNorm. This model would run it as a '
                "BatchNorm, and compute something else; a model needs type='NUN' or shared_norms=True to start from it."
            )
    return {key: tensor for key, tensor in given.items() if own.get(key) == tensor.shape}


def non_finite(weights: Mapping[str, Tensor]) -> str | None:
    """The name of a tensor that holds NaN or infinity, if any does."""
    # A sum is many times faster than a test of each value, which is needed only if the sum overflows.
    suspects = (key for key, tensor in weights.items() if not tensor.sum().isfinite())
    return next((key for key in suspects if not torch.isfinite(weights[key]).all()), None)
