"""Where the packaged files are, and writing a file so that it is either whole or absent."""

import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
# Inside the package in a wheel, and beside it in a checkout.
CONFIG_FOLDER = _PACKAGE / 'configs' if (_PACKAGE / 'configs').is_dir() else _PACKAGE.parent / 'configs'
_MAX_NAME_BYTES = 255


# By absolute path, the outputs that `folders.outputs.guard` has in its care, each with its way of writing.
GUARDED: dict[str, Callable[[Path], AbstractContextManager[Path]]] = {}


@contextmanager
def atomic_path(path: str | Path, durable: bool = False) -> Iterator[Path]:
    """Yield a hidden path, which replaces `path` only if the block succeeds. Every write goes through here.

    With `durable`, the bytes reach the disk first, so that a power cut cannot leave an empty file.
    """
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    writing = GUARDED.get(os.path.abspath(path)) or GUARDED.get(os.path.abspath(path.with_stem('*')))
    with (writing or _beside)(path) as partial:
        yield partial
        if durable:
            with partial.open('rb+') as file:
                os.fsync(file.fileno())


@contextmanager
def _beside(path: Path) -> Iterator[Path]:
    partial = path.with_name(f'.{path.stem}.partial{path.suffix}')
    if len(os.fsencode(partial.name)) > _MAX_NAME_BYTES:
        digest = hashlib.sha256(os.fsencode(path.name)).hexdigest()[:32]
        partial = path.with_name(f'.{digest}.partial{path.suffix[:16]}')
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def file_sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open('rb') as file:
        while block := file.read(2**20):
            digest.update(block)
    return digest.hexdigest()
