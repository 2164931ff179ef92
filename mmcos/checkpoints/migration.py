"""Bringing what an earlier release stored up to today's format."""

from mmengine.config import Config, ConfigDict

from mmcos.errors import MmcosError
from mmcos.settings import typed_parts

FORMAT = 2
# What format 1 did without saying so, by the type of the part. A model or a run keeps these for life.
_FORMAT_1: dict[str, dict[str, object]] = {
    'TimmEncoder': dict(own_normalisation=False),
    'NUN': dict(loss_background=None),
    'ConcealedDataset': dict(split_by='position'),
    'OptimWrapper': dict(constructor='DefaultOptimWrapperConstructor'),
    'AmpOptimWrapper': dict(constructor='DefaultOptimWrapperConstructor'),
}


def migrate(record: dict[str, object], source: object) -> None:
    """Change a checkpoint's `meta['mmcos']` in place."""
    version = record.get('format', FORMAT)
    if version not in (1, FORMAT):
        raise MmcosError(
            f'{source} has format {version}, but this mmcos reads up to {FORMAT}; upgrade mmcos.'
        )
    if version == 1:
        for part in typed_parts(record.get('config')):
            part.update({**_FORMAT_1.get(str(part['type']), {}), **part})
    record['format'] = FORMAT


def inherit(config: Config | ConfigDict, stored: ConfigDict) -> None:
    """Give a config, or a part of one, the settings that its checkpoint keeps for life, unless it has them."""
    kept = {
        (part['type'], key): part[key]
        for part in typed_parts(stored)
        for key in _FORMAT_1.get(str(part['type']), ())
        if key in part
    }
    for part in typed_parts(config):
        for (kind, key), value in kept.items():
            if part['type'] == kind:
                part.setdefault(key, value)
