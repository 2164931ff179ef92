"""Giving a model its weights, from a checkpoint or a pretrained backbone, and refusing those that do not fit."""

from collections.abc import Mapping

import torch
from mmengine.config import ConfigDict
from mmseg.models import BaseSegmentor, TIMMBackbone
from torch import Tensor, nn

from mmcos.errors import MmcosError, first_line
from mmcos.models.backbones import TimmEncoder, VitPyramid
from mmcos.nn.loading import watch_loading
from mmcos.nn.norm import PER_SAMPLE_MARK, SharedNorm
from mmcos.runs import is_a, typed_parts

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


def initialise(model: BaseSegmentor) -> None:
    """Run `init_weights`. mmengine only warns when a backbone's file does not fit it."""
    source = _file_in(getattr(model.backbone, 'init_cfg', None))
    if source is None:
        model.init_weights()
        return
    try:
        with watch_loading(model.backbone) as loaded:
            model.init_weights()
        loaded.refuse_missing(model.backbone)
    except Exception as error:
        raise MmcosError(
            f'Could not load the pretrained weights {source} ({first_line(error)}). '
            'Name a local file with --cfg-options model.backbone.init_cfg.checkpoint=FILE.'
        ) from error


def skip_pretrained(model: ConfigDict) -> None:
    """A checkpoint is about to replace every weight, so fetch none."""
    for part in typed_parts(model):
        if is_a(part, TimmEncoder, VitPyramid):
            part['weights'] = None
        elif is_a(part, TIMMBackbone, 'mmpretrain.TIMMBackbone'):
            part.update(pretrained=False, checkpoint_path='')
        elif isinstance(part.get('pretrained'), str):
            part['pretrained'] = None
        if _file_in(part.get('init_cfg')):
            part['init_cfg'] = None


def _file_in(init_cfg: object) -> str | None:
    """The checkpoint that a part starts from."""
    return next((init['checkpoint'] for init in typed_parts(init_cfg) if init.get('checkpoint')), None)
