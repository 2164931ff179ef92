"""The data settings that a config repeats in every loader and pipeline: changing them, and reading them back."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from mmcos.errors import MmcosError

if TYPE_CHECKING:
    from mmengine.config import Config, ConfigDict

_DATASET_SETTINGS = ('task', 'data_root', 'val_fraction', 'val_at_least')
_SIZED = ('ResizeInput', 'RandomTile', 'TileInput')
# What prepares a whole photo for training, and has no place before a tile is cut from it.
_WHOLE_PHOTO_STEPS = ('RandomTrim', 'RandomEmptyCrop', 'RandomWarp')


def set_data(config: 'Config | ConfigDict', **settings: object) -> None:
    """Change a config, or a config file's `_base_`, in place.

    Settings: `task`, `data_root`, `val_fraction`, `val_at_least`, `size` (a side, or height and width),
    `tile` (whether `size` is a window on the photo, at its own scale), `degradation` and `level`.
    """
    for name, value in settings.items():
        parts = list(typed_parts(config))
        if name in _DATASET_SETTINGS:
            targets = [(part, name) for part in parts if part['type'] == 'ConcealedDataset']
            if name == 'data_root':
                targets = targets or [(part, name) for part in parts if name in part]
        elif name == 'size':
            value = tuple(value) if isinstance(value, Sequence) else (value, value)
            targets = [(part, name) for part in parts if part['type'] in _SIZED]
            targets += [
                (part, 'at_least') for part in parts if part['type'] == 'LoadImage' and 'at_least' in part
            ]
        elif name == 'tile':
            value = 'TileInput' if value else 'ResizeInput'
            targets = [(part, 'type') for part in parts if part['type'] in _SIZED]
        elif name in ('degradation', 'level'):
            targets = [
                (part, 'level' if name == 'level' else 'preset')
                for part in parts
                if part['type'] == 'Degrade'
            ]
        else:
            raise MmcosError(
                f'Unknown data setting {name!r}; use size, tile, degradation, level or {_DATASET_SETTINGS}.'
            )
        if not targets:
            raise MmcosError(f'The config has no dataset or transform that takes the setting {name!r}.')
        for part, key in targets:
            part[key] = value
        if name == 'tile' and value == 'TileInput':
            _load_for_tiles(config)


def _load_for_tiles(config: 'Config | ConfigDict') -> None:
    for name in ('val_dataloader', 'test_dataloader'):
        if config.get(name):
            config[name]['batch_size'] = 1  # of whole photos
    for dataset in typed_parts(config.get('train_dataloader')):
        if dataset['type'] == 'ConcealedDataset':
            dataset.setdefault('redraw_empty', 0.5)
            dataset['pipeline'] = [
                step for step in dataset['pipeline'] if step['type'] not in _WHOLE_PHOTO_STEPS
            ]
            for step in dataset['pipeline']:
                step.pop('at_least', None)
                step['type'] = 'RandomTile' if step['type'] == 'TileInput' else step['type']
            if 'train_pipeline' in config:
                config['train_pipeline'] = dataset['pipeline']


def typed_parts(config: object) -> Iterator['ConfigDict']:
    """Every dict with a `type`, at any depth."""
    if hasattr(config, 'items'):
        if isinstance(config, Mapping) and 'type' in config:
            yield config
        config = [value for _, value in config.items()]
    if isinstance(config, list | tuple):
        for value in config:
            yield from typed_parts(value)


class Inputs(NamedTuple):
    """What a pipeline makes of a photo."""

    size: tuple[int, ...] | None  # None where none of our transforms sets it
    tiled: bool
    degradations: frozenset[tuple[str, str]]  # presets with their levels; clean images are ('none', '')

    @classmethod
    def of(cls, pipeline: object) -> 'Inputs':
        steps = list(typed_parts(pipeline))
        sized = [step for step in steps if step['type'] in _SIZED]
        degradations = frozenset(
            (preset, '' if preset == 'none' else level)
            for step in [step for step in steps if step['type'] == 'Degrade'] or [{}]
            for preset in (*_listed(step.get('preset') or 'none'), *['none'] * bool(step.get('clean_share')))
            for level in _listed(step.get('level', 'medium'))
        )
        size = tuple(sized[-1]['size']) if sized else None
        return cls(size, any(step['type'] != 'ResizeInput' for step in sized), degradations)

    @property
    def have_one_size(self) -> bool:
        """Whether photos come out equal in size, so that they can share a batch."""
        return self.size is not None and not self.tiled

    def name_size(self) -> str:
        if self.size is None:
            return 'the size that its own transforms give'
        return f'{"tiles of " if self.tiled else ""}{self.size[1]} x {self.size[0]} px'

    def name_degradation(self) -> str:
        names = sorted(f'{preset} ({level})' if level else 'clean' for preset, level in self.degradations)
        return ' or '.join(names)


def _listed(names: str | Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else names
