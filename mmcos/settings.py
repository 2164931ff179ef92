"""One call for the data settings that a config repeats in every loader and pipeline."""

from collections.abc import Iterator, Mapping
from typing import Any

from mmcos.errors import MmcosError

_DATASET_SETTINGS = ('task', 'data_root', 'val_fraction')


def set_data(config: Any, **settings: Any) -> None:
    """Change a config, or a config file's `_base_`, in place.

    Settings: `task`, `data_root`, `val_fraction`, `size` (a side, or height and width),
    `degradation` (a preset, or None for clean images) and `level`.
    """
    parts = list(typed_parts(config))
    for name, value in settings.items():
        if name in _DATASET_SETTINGS:
            targets = [(part, name) for part in parts if part['type'] == 'ConcealedDataset']
            if name == 'data_root':
                targets = targets or [(part, name) for part in parts if name in part]
        elif name == 'size':
            value = (value, value) if isinstance(value, int) else tuple(value)
            targets = [(part, name) for part in parts if part['type'] == 'ResizeInput']
            targets += [
                (part, 'at_least') for part in parts if part['type'] == 'LoadImage' and 'at_least' in part
            ]
        elif name in ('degradation', 'level'):
            key = 'preset' if name == 'degradation' else name
            targets = [(part, key) for part in parts if part['type'] == 'Degrade']
        else:
            raise MmcosError(
                f'Unknown data setting {name!r}; use size, degradation, level or {_DATASET_SETTINGS}.'
            )
        if not targets:
            raise MmcosError(f'The config has no dataset or transform that takes the setting {name!r}.')
        for part, key in targets:
            part[key] = value


def typed_parts(config: Any) -> Iterator[Any]:
    """Every dict with a `type`, at any depth."""
    if hasattr(config, 'items'):
        if isinstance(config, Mapping) and 'type' in config:
            yield config
        config = [value for _, value in config.items()]
    if isinstance(config, list | tuple):
        for value in config:
            yield from typed_parts(value)
