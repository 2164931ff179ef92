"""The files of a training run."""

import re
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from mmcos.errors import MmcosError
from mmcos.parallel import file_lock

MODEL = 'model.pth'
METRICS = 'metrics.json'
POINTER = 'last_checkpoint'  # where mmengine's own `--resume` looks
_RESUMABLE = re.compile(r'(?:epoch|iter)_(\d+)\.pth')


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other runs out."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = file_lock(folder / '.mmcos-lock')
    try:
        lock.acquire(timeout=0)
    except TimeoutError:
        raise MmcosError(
            f'Another run is training in {folder}. Wait for it, or give this one its own --work-dir.'
        ) from None
    try:
        yield
    finally:
        lock.release()


def resumable_checkpoints(folder: Path) -> dict[int, Path]:
    """By epoch or step, oldest first."""
    matches = ((_RESUMABLE.fullmatch(path.name), path) for path in folder.glob('*.pth'))
    return dict(sorted((int(match[1]), path) for match, path in matches if match))


def set_aside_earlier_run(folder: Path, reports: Iterable[str]) -> Path | None:
    """Move an earlier run's results to a new subfolder, and return it."""
    named = (folder / name for name in dict.fromkeys((POINTER, MODEL, METRICS, *reports)))
    files = [path for path in (*resumable_checkpoints(folder).values(), *named) if path.exists()]
    if not files:
        return None
    earlier = Path(tempfile.mkdtemp(prefix=time.strftime('earlier_%Y%m%d_%H%M%S_'), dir=folder))
    earlier.chmod(folder.stat().st_mode)
    for path in files:
        path.rename(earlier / path.name)
    # It would point into the folder that the new run is about to fill.
    (earlier / POINTER).unlink(missing_ok=True)
    return earlier
