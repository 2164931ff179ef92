"""What training and testing share: checking the data, and building the runner."""

from collections.abc import Iterable, Iterator
from inspect import signature
from typing import TYPE_CHECKING

from mmengine.config import Config, ConfigDict

from mmcos.apis.own_modules import import_modules
from mmcos.folders.checking import check_split
from mmcos.folders.pairing import Pair
from mmcos.folders.splits import split_pairs
from mmcos.settings import Inputs, typed_parts

if TYPE_CHECKING:
    from mmengine.runner import Runner

SPLIT_SETTINGS = tuple(signature(split_pairs).parameters)


def our_datasets(loader: ConfigDict | None) -> Iterator[ConfigDict]:
    return (part for part in typed_parts(loader) if part['type'] == 'ConcealedDataset')


def check_data(loader: ConfigDict) -> None:
    """Stop at a fault in a loader's files, before anything is built."""
    for dataset in our_datasets(loader):
        split = 'test' if dataset.get('split') == 'test' else 'train'
        check_split(dataset['data_root'], dataset.get('task', 'custom'), split)


def pairs_of(dataset: ConfigDict) -> dict[str, list[Pair]]:
    return split_pairs(**{key: dataset[key] for key in SPLIT_SETTINGS if key in dataset})


def name_degradation(pairs: Iterable[Pair], inputs: Inputs) -> str:
    real = any(pair.clean for pair in pairs)
    return 'really degraded, with clean counterparts' if real else inputs.name_degradation()


def register(cfg: Config) -> None:
    """Fill the registries with our parts, and with those that the config imports."""
    from mmengine.registry import init_default_scope

    import mmcos.register  # noqa: F401

    imports = cfg.get('custom_imports', {}).get('imports') or ()
    import_modules([imports] if isinstance(imports, str) else imports)
    init_default_scope(cfg.get('default_scope', 'mmseg'))


def build_runner(cfg: Config) -> 'Runner':
    """A runner with our hooks, also for a config that inherits mmseg's."""
    from mmseg.registry import RUNNERS

    register(cfg)
    hooks = cfg.setdefault('default_hooks', {})
    stock = hooks.get('checkpoint') or {}
    if stock.get('type', 'CheckpointHook') == 'CheckpointHook':
        hooks['checkpoint'] = {**stock, 'type': 'SafeCheckpointHook'}
    for name, kind in (('step', 'StepGuardHook'), ('fast', 'FastPathHook'), ('progress', 'ProgressHook')):
        hooks[name] = hooks.get(name) or dict(type=kind)
    return RUNNERS.get(cfg.get('runner_type', 'CosRunner')).from_cfg(cfg)
