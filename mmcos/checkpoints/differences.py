"""Naming the settings in which a config differs from the one in a checkpoint."""

from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from typing import NamedTuple

from mmcos.checkpoints.record import shareable
from mmcos.errors import name_some

# These say where first weights come from, or how the same result is computed, wherever they stand.
_IMMATERIAL = (
    *('weights', 'pretrained', 'init_cfg', 'checkpoint_path', 'rebuild', 'in_channels', 'scan', 'recompute'),
)
# A model's settings that change nothing in a test.
TRAINING_ONLY = (
    *('*.loss*', '*.clean_teacher', '*.output_weights', '*.train_cfg', '*.sampler'),
    *('*drop*', '*.norm_eval', '*.frozen_stages', '*.with_cp'),
)
_SAME_TYPES = {'EncoderDecoder': 'Segmentor', 'LoadImageFromFile': 'LoadImage'}


class Difference(NamedTuple):
    key: str
    stored: object
    now: object

    def __str__(self) -> str:
        stored, now = ('unset' if value is None else repr(value)[:60] for value in (self.stored, self.now))
        return f'{self.key} ({stored} then, {now} now)'


def differences(stored: object, now: object, ignoring: tuple[str, ...] = ()) -> list[Difference]:
    """`ignoring` holds keys such as `train_cfg.max_iters`, with `*` for any part."""
    patterns = [*ignoring, *(f'*.{name}' for name in _IMMATERIAL)]
    return list(_compare(shareable(stored), shareable(now), '', patterns))


def name_differences(found: list[Difference]) -> str:
    return name_some(found, 4)


def _compare(stored: object, now: object, key: str, ignoring: list[str]) -> Iterator[Difference]:
    if any(fnmatchcase(key, pattern) for pattern in ignoring):
        return
    first, second = _parts(stored), _parts(now)
    if first is not None and second is not None and (isinstance(now, Mapping) or len(first) == len(second)):
        for name in {**first, **second}:
            yield from _compare(first.get(name), second.get(name), f'{key}.{name}'.lstrip('.'), ignoring)
    elif _value(stored) != _value(now):
        yield Difference(key, stored, now)


def _parts(value: object) -> Mapping[str, object] | None:
    if isinstance(value, list | tuple) and any(isinstance(item, Mapping) for item in value):
        return {str(index): item for index, item in enumerate(value)}
    return value if isinstance(value, Mapping) else None


def _value(value: object) -> object:
    if isinstance(value, list | tuple):
        return [_value(item) for item in value] or None
    return _SAME_TYPES.get(value, value) if isinstance(value, str) else value
