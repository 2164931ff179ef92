"""Import optional packages, with an error that gives the install command."""

import importlib
from types import ModuleType

from mmcos.errors import MmcosError, first_line

# mamba-ssm has no wheel. Its build must see the installed torch, and leaves the kernel out unless it is asked.
_INSTALLERS = {'mamba': 'MAMBA_KEEP_CUDA_BUILD=TRUE pip install --no-build-isolation'}


def require(module: str, extra: str) -> ModuleType:
    """Return `module`, which the pip extra named `extra` installs.

    Raises:
        MmcosError: if the module, or something that it needs, cannot be imported.
    """
    try:
        return importlib.import_module(module)
    except ImportError as error:
        command = f'{_INSTALLERS.get(extra, "pip install")} -e ".[{extra}]"'
        raise MmcosError(
            f'Cannot import {module} ({first_line(error)}). In a checkout of mmcos, run: {command}'
        ) from error
