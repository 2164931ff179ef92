"""Import optional packages, with an error that gives the install command."""

import importlib
from types import ModuleType

from mmcos.errors import MmcosError

# mamba-ssm has no wheel, and its build must see the torch that is already installed.
_PIP_FLAGS = {'mamba': '--no-build-isolation '}


def require(module: str, extra: str) -> ModuleType:
    """Return `module`, which the pip extra named `extra` installs.

    Raises:
        MmcosError: if the module, or something that it needs, cannot be imported.
    """
    try:
        return importlib.import_module(module)
    except ImportError as error:
        reason = str(error).partition('\n')[0]
        command = f'pip install {_PIP_FLAGS.get(extra, "")}-e ".[{extra}]"'
        raise MmcosError(
            f'Cannot import {module} ({reason}). In a checkout of mmcos, run: {command}'
        ) from error
