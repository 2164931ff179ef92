"""A run's hidden folder among its outputs. It holds its lock, the names that it claims, and its unfinished files."""

import json
import shutil
import uuid
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import takewhile
from pathlib import Path

from mmcos.errors import MmcosError
from mmcos.files import atomic_path
from mmcos.parallel import file_lock, rank_and_count

_PREFIX = '.mmcos-run-'
_CLAIM, _LOCK = '.claim', '.lock'
# Seconds. A lock may be held only by a run that is clearing it away.
_PATIENCE = 1


@contextmanager
def staging(folder: Path, names: Collection[str] = ('.',)) -> Iterator[Path]:
    """Yield a new hidden folder in `folder`, which goes at the end, as do those that killed runs left.

    While the block lasts, another run that claims any of the same `names` is refused.
    """
    new = list(takewhile(lambda path: not path.exists(), (folder, *folder.parents)))
    stage = folder.absolute() / (_PREFIX + uuid.uuid4().hex)
    with ExitStack() as undo:
        undo.callback(_remove_if_empty, new)
        undo.callback(shutil.rmtree, stage, ignore_errors=True)
        try:
            stage.mkdir(parents=True)
            undo.enter_context(file_lock(stage / _LOCK))
            with atomic_path(stage / _CLAIM) as partial:
                partial.write_text(json.dumps([*rank_and_count(), list(names)]), encoding='utf-8')
        except OSError as error:
            raise MmcosError(f'cannot write in {folder}: {error.strerror}') from error
        for other in folder.glob(_PREFIX + '*'):
            if other.name != stage.name:
                _clear_or_yield_to(other, names)
        yield stage


def _clear_or_yield_to(other: Path, names: Collection[str]) -> None:
    try:
        rank, count, claimed = json.loads((other / _CLAIM).read_bytes())
    except (OSError, ValueError):  # it has just ended, or has yet to look at our claim
        return
    own_rank, own_count = rank_and_count()
    same_launch = count == own_count and rank != own_rank
    shared = None if same_launch else next((name for name in claimed if name in names), None)
    try:
        file_lock(other / _LOCK).acquire(timeout=_PATIENCE if shared else 0).lock.release()
    except OSError:
        if shared and (other / _CLAIM).exists():
            raise MmcosError(
                f'Another run is writing {other.parent / shared}. Wait for it, or name another folder.'
            ) from None
    else:
        shutil.rmtree(other, ignore_errors=True)


def _remove_if_empty(folders: list[Path]) -> None:
    with suppress(OSError):
        for folder in folders:
            folder.rmdir()
