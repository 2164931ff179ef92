"""What a config file, or a program, calls to change the data settings that every loader and pipeline repeats."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from mmcos.runs import RunSpec, change_steps, configure, drop_steps, typed_parts

if TYPE_CHECKING:
    from mmengine.config import Config, ConfigDict

__all__ = ['change_steps', 'drop_steps', 'set_data']
_SIZED = ('ResizeInput', 'RandomTile', 'TileInput')


def set_data(config: 'Config | ConfigDict', **settings: object) -> None:
    """Change a config, or a config file's `_base_`, in place. The settings are the fields of `RunSpec`."""
    configure(config, RunSpec.from_settings(settings))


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
