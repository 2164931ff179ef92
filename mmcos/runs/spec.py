"""What a run does with its data, as one value."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from typing import TYPE_CHECKING

from mmcos.errors import MmcosError
from mmcos.runs.parts import is_a, parts_of

if TYPE_CHECKING:
    from mmengine.config import ConfigDict

DATASET = 'ConcealedDataset'
SIZING = ('ResizeInput', 'TileInput', 'RandomTile')
CLEAN = 'none'


@dataclass(frozen=True)
class RunSpec:
    """A field that is None is not decided here: `configure` leaves it as the config has it."""

    data_root: str | None = None
    task: str | None = None
    val_fraction: float | None = None
    val_at_least: int | None = None
    bits: int | None = None  # that the 16-bit photos use
    size: tuple[int, ...] | None = None  # height and width
    tile: bool | None = None  # whether `size` is a window on the photo, at its own scale
    degradation: tuple[str, ...] | None = None  # each image draws one of these presets
    level: tuple[str, ...] | None = None  # and one of these levels

    @classmethod
    def from_settings(cls, settings: Mapping[str, object]) -> 'RunSpec':
        """From settings as people write them, in which `degradation=None` asks for clean images."""
        known = [field.name for field in fields(cls)]
        if unknown := [name for name in settings if name not in known]:
            raise MmcosError(f'Unknown data setting {unknown[0]!r}; use {", ".join(known)}.')
        values: dict = dict(settings)
        for name, value in settings.items():
            if name in ('degradation', 'level'):
                values[name] = _several(value or CLEAN)
            elif name == 'size' and value is not None:
                values[name] = tuple(value) if isinstance(value, Sequence) else (value, value)
            elif name == 'data_root' and value is not None:
                values[name] = str(value)
        return cls(**values)

    @classmethod
    def of(cls, loader: object) -> 'RunSpec':
        """What a loader or a pipeline does, however it was written. Its size is None if other transforms set it."""
        dataset: dict = next(iter(parts_of(loader, DATASET)), {})
        sizing, degrading = parts_of(loader, *SIZING), parts_of(loader, 'Degrade') or [{}]
        presets = [preset for step in degrading for preset in _several(step.get('preset') or CLEAN)]
        if CLEAN not in presets and any(step.get('clean_share') for step in degrading):
            presets.append(CLEAN)
        return cls(
            **{name: dataset.get(name) for name in ('data_root', 'val_fraction', 'val_at_least', 'bits')},
            task=dataset.get('task', 'custom'),
            size=tuple(sizing[-1]['size']) if sizing else None,
            tile=any(not is_a(step, 'ResizeInput') for step in sizing),
            degradation=tuple(presets),
            level=tuple(level for step in degrading for level in _several(step.get('level', 'medium'))),
        )

    def decided(self) -> dict[str, object]:
        return {name: value for name, value in asdict(self).items() if value is not None}

    def with_changes(self, changes: 'RunSpec') -> 'RunSpec':
        return replace(self, **changes.decided())  # type: ignore[arg-type]

    @property
    def degrades(self) -> bool:
        return any(preset != CLEAN for preset in self.degradation or ())

    @property
    def conditions(self) -> set[str]:
        """The name of each way in which an image may come out."""
        return {
            'clean' if preset == CLEAN else f'{preset} ({level})'
            for preset in self.degradation or ()
            for level in self.level or ()
        }

    @property
    def has_one_size(self) -> bool:
        """Whether photos come out equal in size, so that they can share a batch."""
        return self.size is not None and not self.tile

    def name_size(self) -> str:
        if self.size is None:
            return 'the size that its own transforms give'
        return f'{"tiles of " if self.tile else ""}{self.size[1]} x {self.size[0]} px'

    def name_degradation(self) -> str:
        return ' or '.join(sorted(self.conditions))


def input_steps(pipeline: Sequence['ConfigDict']) -> list['ConfigDict']:
    """What a test pipeline does to a photo once it has read it: no degrading, masks or packing."""
    others = ('LoadImage', 'LoadImageFromFile', 'Degrade', 'LoadMask', 'LoadAnnotations', 'PackSegInputs')
    return [step for step in pipeline[1:] if not is_a(step, *others, 'PackInputs')]


def _several(names: object) -> tuple[str, ...]:
    return tuple(names) if isinstance(names, list | tuple) else (str(names),)
