"""What a checkpoint says of its run, in `meta['mmcos']`, and bringing earlier formats up to today's."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import PurePosixPath, PureWindowsPath
from typing import TypedDict

from mmengine.config import Config, ConfigDict

from mmcos.errors import MmcosError
from mmcos.folders import DataFolder, all_pairs, fingerprints
from mmcos.inference import StoredDecision
from mmcos.runs import DATASET, RunSpec, is_a, parts_of
from mmcos.version import __version__

FORMAT = 3
# What format 1 did without saying so, with the kinds of part that did it. A model or a run keeps these for life.
_FORMAT_1: dict[str, tuple[object, tuple[str, ...]]] = {
    'model.backbone.own_normalisation': (False, ('TimmEncoder',)),
    'model.loss_background': (None, ('NUN',)),
    'optim_wrapper.constructor': ('DefaultOptimWrapperConstructor', ('OptimWrapper', 'AmpOptimWrapper')),
}


class Images(TypedDict, total=False):
    """Fingerprints. A run's own include those of the model that it started from."""

    trained_on: list[str]
    validated_on: list[str]


class Tuning(TypedDict, total=False):
    """Of the model that a run tunes."""

    decision: StoredDecision
    scores: dict[str, float]  # on this run's validation


class Record(Images, total=False):
    format: int
    version: str
    config: ConfigDict
    spec: dict  # the fields of a `RunSpec`: how the model is tested and used
    decision: StoredDecision
    data: str  # a digest of this run's training images and masks
    start: str  # a digest of the weights that the run started from, or '' for none
    start_images: Images  # those of that model alone
    tuning: Tuning  # if that model was whole
    began_in: int  # the format, if the run began in an earlier one, whose rules it keeps when it resumes
    backbone: dict[str, str]  # in a built-in model: the name and SHA-256 of the frozen weights that it lacks


def describe(config: Config) -> Record:
    stored = shareable(config.to_dict())
    return Record(format=FORMAT, version=__version__, config=stored, spec=_spec_in(stored))


def shareable(value: object) -> object:
    """Plain data, in which a path that leads out of the project's folder keeps only its last name."""
    if isinstance(value, Mapping):
        return {str(key): shareable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(shareable, value))
    if value is None or type(value) in (int, float, bool):
        return value
    if hasattr(value, 'tolist'):
        return value.tolist()
    text = getattr(value, '__name__', str(value))
    leads_out = (
        PurePosixPath(text).is_absolute() or PureWindowsPath(text).anchor or text.startswith(('~', '..'))
    )
    return PureWindowsPath(text).name if leads_out else text


def migrate(record: Record, source: object) -> None:
    """Bring a record to today's format, in place."""
    version, config = record.get('format', 2), record.get('config')
    if version not in range(1, FORMAT + 1):
        raise MmcosError(
            f'{source} has format {version}, but this mmcos reads up to {FORMAT}; upgrade mmcos.'
        )
    if version == 1:
        for key, (value, kinds) in _FORMAT_1.items():
            *path, name = key.split('.')
            if 'type' in (part := _part(config, *path)) and is_a(part, *kinds):
                part.setdefault(name, value)
    if version < FORMAT:
        for step in parts_of(config, 'Degrade'):
            if step.get('preset') == 'none':
                step['preset'] = None
        by_position = 'position' in [dataset.pop('split_by', None) for dataset in parts_of(config, DATASET)]
        record.update(Record(format=FORMAT, spec=_spec_in(config), began_in=1 if by_position else version))
        if not _part(config).get('resume'):  # or `load_from` names the run's own checkpoint
            record['start'] = _part(config).get('load_from') or ''


def stored_setting(record: Record, *keys: str) -> ConfigDict:
    """A part of the stored config, such as `('test_dataloader', 'dataset')`. Empty where there is none."""
    return _part(record.get('config'), *keys)


def stored_pipeline(config: object) -> list[ConfigDict]:
    """The loader's is the one that was tested."""
    return (
        _part(config, 'test_dataloader', 'dataset').get('pipeline')
        or _part(config).get('test_pipeline')
        or []
    )


def kept_for_life(record: Record, within: str = '') -> dict[str, object]:
    """The settings of format 1 that a model or a run still has, as options for a config of today."""
    places = ((key, value, key.split('.')) for key, (value, _) in _FORMAT_1.items() if key.startswith(within))
    return {
        key: value
        for key, value, (*path, name) in places
        if stored_setting(record, *path).get(name, ...) == value
    }


def trained_images(record: Record) -> list[str]:
    """Their fingerprints."""
    if 'trained_on' in record:
        return record['trained_on']
    # Format 1 names only the folder, which may be gone.
    specs = map(RunSpec.of, parts_of(stored_setting(record, 'train_dataloader'), DATASET))
    try:
        folders = [DataFolder(str(spec.data_root), str(spec.task)) for spec in specs]
        return fingerprints([pair.image for folder in folders for pair in all_pairs(folder.sets('train'))])
    except MmcosError:
        return []


def images_of_model(record: Record) -> Images:
    return Images(trained_on=trained_images(record), validated_on=record.get('validated_on', []))


def seen_images(record: Record) -> list[str]:
    """Those that trained the model, and those that chose it."""
    return [*trained_images(record), *record.get('validated_on', ())]


def _spec_in(config: object) -> dict:
    dataset = {**_part(config, 'test_dataloader', 'dataset'), 'pipeline': stored_pipeline(config)}
    return replace(RunSpec.of(dataset), data_root=None, val_fraction=None, val_at_least=None).decided()


def _part(config: object, *keys: str) -> ConfigDict:
    for key in keys:
        config = config.get(key) if isinstance(config, Mapping) else None
    return config if isinstance(config, Mapping) else ConfigDict()
