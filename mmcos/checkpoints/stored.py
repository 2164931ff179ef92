"""Building a model from a checkpoint alone, without trusting the config inside it."""

import re
from collections.abc import Iterator
from copy import deepcopy
from pathlib import Path

from mmengine.config import Config, ConfigDict
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import Registry, init_default_scope
from mmseg.models import BaseSegmentor
from mmseg.registry import MODELS, TASK_UTILS, TRANSFORMS

from mmcos.checkpoints.fit import load_weights, skip_pretrained
from mmcos.checkpoints.format import Checkpoint, record_of
from mmcos.checkpoints.record import stored_pipeline
from mmcos.errors import MmcosError, first_line
from mmcos.models import VitPyramid
from mmcos.runs import RunSpec, typed_parts

# With no dot, slash or colon, a setting cannot be a URL, a file of code, or a module to import.
_WORD = re.compile(r'[\w +-]*')
_ALLOWED_TEXT = {
    'model_name': re.compile(r'[\w.]+'),  # built into timm, unlike `hf-hub:...`
    'weights': re.compile(r'(?!.*://).*'),  # DA-CLIP's local file, which the safe loader reads
}


def build_model(config: ConfigDict, checkpoint: Checkpoint, source: str | Path) -> BaseSegmentor:
    """A model with the checkpoint's weights, in eval mode on the CPU."""
    init_default_scope('mmseg')
    config = deepcopy(config)
    if MODELS.get(config.get('backbone', {}).get('type', '')) is VitPyramid:
        config['backbone']['blank'] = True
    try:
        model = revert_sync_batchnorm(MODELS.build(config))
    except (TypeError, ValueError, KeyError, AssertionError, RuntimeError) as error:
        raise MmcosError(f'The model of {source} does not build: {first_line(error)}') from error
    weights = checkpoint['state_dict']
    for (
        name,
        own,
    ) in model.named_parameters():  # a frozen backbone is large, so it is taken over, and not copied
        given = weights.get(name, own)
        if not own.requires_grad and (given.shape, given.stride(), given.dtype) == (
            own.shape,
            own.stride(),
            own.dtype,
        ):
            own.data = given
    load_weights(model, weights, source)
    return model.eval()


def stored_config(checkpoint: Checkpoint, source: str | Path) -> Config:
    """The `model`, `test_pipeline` and `spec`, safe to build."""
    return vetted(stored_parts(checkpoint, source), source)


def stored_parts(checkpoint: Checkpoint, source: str | Path) -> Config:
    """The same, only to be read. Imports, hooks and all else that a config can name are dropped."""
    stored = record_of(checkpoint).get('config')
    if not isinstance(stored, dict) or not isinstance(stored.get('model'), dict):
        raise MmcosError(f'{source} was not written by mmcos, so it holds no config that can be read safely.')
    if not (pipeline := stored_pipeline(stored)):
        raise MmcosError(f'The config in {source} has no test pipeline.')
    spec = RunSpec.from_settings(record_of(checkpoint).get('spec', {})).decided()
    parts = deepcopy(dict(model=stored['model'], test_pipeline=pipeline, spec=spec))
    skip_pretrained(parts['model'])
    return Config(parts)


def take_recipe_settings(cfg: Config, model: ConfigDict) -> None:
    """Switch what a recipe switches for degraded images to how a stored model has it."""
    for key in (cfg.get('when_degraded') or {}).get('model', ()):
        cfg.model.pop(key, None)
        if key in model:
            cfg.model[key] = bool(model[key])


def vetted(config: Config, source: str | Path) -> Config:
    parts = config.to_dict()
    parts.get('model', {}).pop('scan', None)  # the portable scan gives the same result, on any device
    for part in typed_parts(parts):
        scope = part.pop('_scope_', 'mmseg')
        name = part['type'] if scope == 'mmseg' else f'{scope}.{part["type"]}'
        part.pop('init_cfg', None)
        part.pop('class_weight', None)  # mmseg unpickles a file of these, and prediction needs none
        if not _is_registered(name):
            raise MmcosError(
                f'{source} names {name!r}, which is not registered. If it is your own, add --import MODULE, '
                'or import its module first in Python.'
            )
    for key, text in _strings(parts):
        if key != 'type' and not _ALLOWED_TEXT.get(key, _WORD).fullmatch(text):
            raise MmcosError(
                f'{source} names {text!r} as {key}; a stored config may not point at files or modules.'
            )
    return Config(parts)


def _strings(value: object, key: str = '') -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, dict):
        for name, item in value.items():
            yield from _strings(item, name)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _strings(item, key)


def _is_registered(name: object) -> bool:
    """`Registry.get` would import any dotted name that it does not know."""
    if not isinstance(name, str):
        return False
    if name.startswith('mmpretrain.'):
        from mmpretrain.models import BACKBONES

        kind = BACKBONES.module_dict.get(name.removeprefix('mmpretrain.'))
        sources = ('mmpretrain.models.backbones', 'mmpretrain.models.necks')
        return kind is not None and kind.__module__.startswith(sources)
    registries: list[Registry] = [MODELS, MODELS.root, TRANSFORMS, TRANSFORMS.root, TASK_UTILS]
    return any(name.removeprefix('mmseg.') in registry.module_dict for registry in registries)
