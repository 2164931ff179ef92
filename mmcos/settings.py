"""What a config file, or a program, calls to change the data settings that every loader and pipeline repeats."""

from typing import TYPE_CHECKING

from mmcos.runs import RunSpec, change_steps, configure, drop_steps

if TYPE_CHECKING:
    from mmengine.config import Config, ConfigDict

__all__ = ['change_steps', 'drop_steps', 'set_data']


def set_data(config: 'Config | ConfigDict', **settings: object) -> None:
    """Change a config, or a config file's `_base_`, in place. The settings are the fields of `RunSpec`."""
    configure(config, RunSpec.from_settings(settings))
