"""Building a model from a checkpoint alone, without trusting the config inside it."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.registry import Registry, init_default_scope
from mmseg.registry import MODELS, TASK_UTILS, TRANSFORMS

import mmcos.register  # noqa: F401
from mmcos.apis.preparing import skip_pretrained
from mmcos.engine.checkpoints import check_fit, read_checkpoint
from mmcos.errors import MmcosError, first_line
from mmcos.settings import typed_parts

# With no dot, slash or colon, a setting cannot be a URL, a file of code, or a module to import.
_WORD = re.compile(r'[\w +-]*')
_ALLOWED_TEXT = {
    'model_name': re.compile(r'[\w.]+'),  # built into timm, unlike `hf-hub:...`
    'weights': re.compile(r'(?!.*://).*'),  # DA-CLIP's local file, which the safe loader reads
}


def load_model(path: str | Path) -> Any:
    """The segmentor in eval mode on the CPU, with `cfg` and `dataset_meta` as mmseg's APIs expect."""
    checkpoint = read_checkpoint(path)
    cfg = stored_config(checkpoint, path)
    init_default_scope('mmseg')
    try:
        model = MODELS.build(cfg.model)
    except (TypeError, ValueError, KeyError, AssertionError, RuntimeError) as error:
        raise MmcosError(f'The config in {path} does not build: {first_line(error)}') from error
    check_fit(model, checkpoint['state_dict'], path)
    model.load_state_dict(checkpoint['state_dict'])
    model.cfg, model.dataset_meta = cfg, checkpoint['meta'].get('dataset_meta')
    return model.eval()


def stored_config(checkpoint: dict[str, Any], path: str | Path) -> Config:
    """The model and its test pipeline. Imports, hooks and all else that a config can name are dropped."""
    stored = checkpoint['meta'].get('mmcos', {}).get('config')
    if not isinstance(stored, dict) or not isinstance(stored.get('model'), dict):
        raise MmcosError(f'{path} was not written by mmcos, so it holds no config that can be read safely.')
    loader = (stored.get('test_dataloader') or {}).get('dataset', {})
    # The loader's pipeline is the one that was tested.
    pipeline = loader.get('pipeline') or stored.get('test_pipeline')
    if not pipeline:
        raise MmcosError(f'The config in {path} has no test pipeline.')
    parts = dict(model=stored['model'], test_pipeline=pipeline)
    skip_pretrained(parts['model'])
    parts['model'].pop('scan', None)  # the portable scan gives the same result, on any device
    for part in typed_parts(parts):
        scope = part.pop('_scope_', 'mmseg')
        name = part['type'] if scope == 'mmseg' else f'{scope}.{part["type"]}'
        part.pop('init_cfg', None)
        part.pop('class_weight', None)  # mmseg unpickles a file of these, and prediction needs none
        if not _is_registered(name):
            raise MmcosError(
                f'{path} names {name!r}, which is not registered. If it is your own, import its module first.'
            )
    for key, text in _strings(parts):
        if key != 'type' and not _ALLOWED_TEXT.get(key, _WORD).fullmatch(text):
            raise MmcosError(
                f'{path} names {text!r} as {key}; a stored config may not point at files or modules.'
            )
    return Config(parts)


def _strings(value: Any, key: str = '') -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, dict):
        for name, item in value.items():
            yield from _strings(item, name)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _strings(item, key)


def _is_registered(name: Any) -> bool:
    """`Registry.get` would import any dotted name that it does not know."""
    if not isinstance(name, str):
        return False
    if name.startswith('mmpretrain.'):
        from mmpretrain.models import BACKBONES

        kind = BACKBONES.module_dict.get(name.removeprefix('mmpretrain.'))
        return kind is not None and kind.__module__.startswith(
            ('mmpretrain.models.backbones', 'mmpretrain.models.necks')
        )
    registries: list[Registry] = [MODELS, MODELS.root, TRANSFORMS, TRANSFORMS.root, TASK_UTILS]
    return any(name.removeprefix('mmseg.') in registry.module_dict for registry in registries)
