"""The files of a training run."""

import re
import tempfile
import time
from pathlib import Path

MODEL = 'model.pth'
POINTER = 'last_checkpoint'  # where mmengine's own `--resume` looks
_RESUMABLE = re.compile(r'(?:epoch|iter)_(\d+)\.pth')


def resumable_checkpoints(folder: Path) -> dict[int, Path]:
    """By epoch or step, oldest first."""
    matches = ((_RESUMABLE.fullmatch(path.name), path) for path in folder.glob('*.pth'))
    return dict(sorted((int(match[1]), path) for match, path in matches if match))


def set_aside_earlier_run(folder: Path) -> Path | None:
    """Move an earlier run's results to a new subfolder, and return it."""
    files = [
        folder / POINTER,
        *resumable_checkpoints(folder).values(),
        folder / MODEL,
        folder / 'metrics.json',
    ]
    files = [path for path in files if path.exists()]
    if not files:
        return None
    earlier = Path(tempfile.mkdtemp(prefix=time.strftime('earlier_%Y%m%d_%H%M%S_'), dir=folder))
    earlier.chmod(folder.stat().st_mode)
    for path in files:
        path.rename(earlier / path.name)
    # It would point into the folder that the new run is about to fill.
    (earlier / POINTER).unlink(missing_ok=True)
    return earlier
