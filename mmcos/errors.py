"""The error that users see as one line, with no traceback."""

import importlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import ModuleType

# mamba-ssm has no wheel. Its build must see the installed torch, and leaves the kernel out unless it is asked.
_INSTALLERS = {'mamba': 'MAMBA_KEEP_CUDA_BUILD=TRUE pip install --no-build-isolation'}


class MmcosError(Exception):
    """Something that the user can fix: a bad file, a wrong setting or a missing package."""


def first_line(error: BaseException) -> str:
    """A library's error, short enough to quote inside ours."""
    return (str(error).strip() or type(error).__name__).splitlines()[0][:200]


def name_some(things: Iterable[object], limit: int = 3) -> str:
    """The first few of a list, for a message."""
    names = [str(thing) for thing in things]
    return ', '.join(names[:limit]) + (f' and {len(names) - limit:,} more' if len(names) > limit else '')


@contextmanager
def config_errors(part: str) -> Iterator[None]:
    """What goes wrong while a part of a config is read or built is a wrong setting, not a crash."""
    try:
        yield
    except (
        AssertionError,
        AttributeError,
        ImportError,
        LookupError,
        NameError,
        SyntaxError,
        TypeError,
        ValueError,
    ) as error:
        raise MmcosError(
            f'A wrong setting in {part}: {first_line(error)} (MMCOS_DEBUG=1 shows the traceback)'
        ) from error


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
