"""What a config file, or a program, calls to change the data settings that every loader and pipeline repeats."""

from typing import TYPE_CHECKING

from mmcos.errors import MmcosError
from mmcos.runs import RunSpec, configure, configuring

if TYPE_CHECKING:
    from mmengine.config import Config, ConfigDict


def set_data(config: 'Config | ConfigDict', **settings: object) -> None:
    """Change a config, or a config file's `_base_`, in place. The settings are the fields of `RunSpec`."""
    configure(config, RunSpec.from_settings(settings))


def change_steps(config: 'Config | ConfigDict', kind: str, **settings: object) -> None:
    """Change the training pipeline's steps of one kind, wherever they stand in it."""
    _expect(config, kind)
    for step in configuring.training_steps(config, kind):
        step.update(settings)


def drop_steps(config: 'Config | ConfigDict', *kinds: str) -> None:
    """Take the steps of these kinds out of the training pipeline."""
    _expect(config, *kinds)
    configuring.drop_steps(config, *kinds)


def _expect(config: 'Config | ConfigDict', *kinds: str) -> None:
    if absent := [kind for kind in kinds if not configuring.training_steps(config, kind)]:
        raise MmcosError(f'The training pipeline has no step {absent[0]}.')
