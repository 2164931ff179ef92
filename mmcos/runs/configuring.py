"""Writing a spec into a config, whose loaders and pipelines each hold a copy of it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from mmcos.errors import MmcosError
from mmcos.runs.parts import Kind, import_own_parts, is_a, parts_of, typed_parts
from mmcos.runs.spec import DATASET, SIZING, RunSpec

if TYPE_CHECKING:
    from mmengine.config import Config, ConfigDict

# What prepares a whole photo for training, and has no place before a tile is cut from it.
_WHOLE_PHOTO_STEPS = ('RandomTrim', 'RandomEmptyCrop', 'RandomWarp')


def configure(config: 'Config | ConfigDict', spec: RunSpec) -> None:
    """Write what the spec decides into a config, or a config file's `_base_`, with all that follows from it."""
    import_own_parts(config)
    for name in ('task', 'val_fraction', 'val_at_least', 'bits'):
        _write(name, parts_of(config, DATASET), name, getattr(spec, name))
    datasets = parts_of(config, DATASET) or [part for part in typed_parts(config) if 'data_root' in part]
    _write('data_root', datasets, 'data_root', spec.data_root)
    if spec.size is not None:
        _write('size', parts_of(config, *SIZING), 'size', spec.size)
        for step in parts_of(config, 'LoadImage'):
            if 'at_least' in step:
                step['at_least'] = spec.size
    if spec.tile is not None:
        _tile(config, spec.tile)
    if spec.degradation is not None:
        preset = _plain(spec.degradation) if spec.degrades else None
        _write('degradation', parts_of(config, 'Degrade'), 'preset', preset, always=True)
    if spec.degrades and config.get('train_dataloader'):
        _train_on_degraded(config)
    if spec.level is not None:
        _write('level', parts_of(config, 'Degrade'), 'level', _plain(spec.level))
        # It prevails over the recipe's levels, also if the degradation is set later.
        (config.get('when_degraded') or {}).get('degrade', {}).pop('level', None)


def training_steps(config: 'Config | ConfigDict', kind: Kind) -> list['ConfigDict']:
    return parts_of([config.get('train_dataloader'), config.get('train_pipeline')], kind)


def drop_steps(config: 'Config | ConfigDict', *kinds: Kind) -> None:
    pipelines = [part.get('pipeline') for part in typed_parts(config.get('train_dataloader'))]
    for pipeline in filter(None, [*pipelines, config.get('train_pipeline')]):
        pipeline[:] = [step for step in pipeline if not is_a(step, *kinds)]


def _write(name: str, parts: Sequence['ConfigDict'], key: str, value: object, always: bool = False) -> None:
    if value is None and not always:
        return
    if not parts:
        raise MmcosError(f'The config has no dataset or transform that takes the setting {name!r}.')
    for part in parts:
        part[key] = value


def _plain(names: tuple[str, ...]) -> str | list[str]:
    return names[0] if len(names) == 1 else list(names)


def _tile(config: 'Config | ConfigDict', tile: bool) -> None:
    _write('tile', parts_of(config, *SIZING), 'type', 'TileInput' if tile else 'ResizeInput')
    if not tile:
        return
    for name in ('val_dataloader', 'test_dataloader'):
        if config.get(name):
            config[name]['batch_size'] = 1  # of whole photos
    for dataset in parts_of(config.get('train_dataloader'), DATASET):
        dataset.setdefault('redraw_empty', 0.5)
    drop_steps(config, *_WHOLE_PHOTO_STEPS)
    for step in training_steps(config, 'TileInput'):
        step['type'] = 'RandomTile'
    for step in parts_of(config, 'LoadImage'):
        step.pop('at_least', None)


def _train_on_degraded(config: 'Config | ConfigDict') -> None:
    """`when_degraded` holds what a recipe adds to these rules: settings of the `model`, and of `Degrade`."""
    drop_steps(config, 'RandomEnhance')  # it would make the clean target a guess
    recipe, model = config.get('when_degraded') or {}, config.get('model') or {}
    if model.get('rebuild'):  # NUN's task on clean images
        model['rebuild'] = False
    model.update(recipe.get('model') or {})
    for step in training_steps(config, 'Degrade'):
        step.update(recipe.get('degrade') or {})
