"""Working through many files on a few threads, in order and in bounded memory."""

import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from tqdm import tqdm

from mmcos.errors import MmcosError

if TYPE_CHECKING:
    from filelock import BaseFileLock

Item = TypeVar('Item')
Result = TypeVar('Result')
# Each thread may hold a large photo in memory.
_MAX_THREADS = 8
# Enough queued work to keep the other threads busy while one has a large photo.
_AHEAD = 16
# SLURM_NTASKS would not do: a batch script has it too, though it is one process.
_LAUNCHERS = (
    ('RANK', 'WORLD_SIZE'),
    ('SLURM_PROCID', 'SLURM_STEP_NUM_TASKS'),
    ('OMPI_COMM_WORLD_RANK', 'OMPI_COMM_WORLD_SIZE'),
)


def rank_and_count() -> tuple[int, int]:
    """Which of how many processes this is, under torchrun, Slurm or MPI."""
    for rank, count in _LAUNCHERS:
        if rank in os.environ and count in os.environ:
            return int(os.environ[rank]), int(os.environ[count])
    return 0, 1


def file_lock(path: Path) -> 'BaseFileLock':
    """The system drops it when this process ends, however it ends."""
    from filelock import FileLock  # slow to import, and many commands write nothing

    return FileLock(path)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, 'sched_getaffinity') else os.cpu_count() or 1


def thread_count() -> int:
    return min(usable_cores(), _MAX_THREADS)


@contextmanager
def writing_threads() -> Iterator[ThreadPoolExecutor]:
    """A pool that ends with its block even at a second Ctrl-C, so that no thread writes after its guard has gone."""
    pool = ThreadPoolExecutor(thread_count())
    try:
        yield pool
    finally:
        with ExitStack() as undo:
            if threading.current_thread() is threading.main_thread():
                undo.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.SIG_IGN))
            pool.shutdown(cancel_futures=True)


def run_ahead(
    pool: ThreadPoolExecutor,
    work: Callable[[Item], Result],
    items: Iterable[Item],
    depth: int,
    prompt: bool = False,
) -> Iterator[tuple[Item, Future[Result]]]:
    """Each item with its work, in order, which runs at most `depth` items ahead of the reader.

    With `prompt`, work that has finished does not wait for the queue to fill. That suits items that are slow to come.
    """
    queue: deque[tuple[Item, Future[Result]]] = deque()
    for item in items:
        queue.append((item, pool.submit(work, item)))
        while len(queue) > depth or (prompt and queue and queue[0][1].done()):
            yield queue.popleft()
    while queue:
        yield queue.popleft()


def parallel_map(
    function: Callable[[Item], Result], items: Iterable[Item], workers: int | None = None
) -> Iterator[Result]:
    """Threads suffice, and start at once, because decoding and OpenCV release the GIL."""
    import cv2

    workers = workers or thread_count()
    if workers < 0:
        raise MmcosError(f'the number of workers cannot be {workers}')
    pool = ThreadPoolExecutor(workers)
    opencv_threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        for _, work in run_ahead(pool, function, items, _AHEAD * workers - 1):
            yield work.result()
    finally:
        pool.shutdown(cancel_futures=True)
        cv2.setNumThreads(opencv_threads)


def map_files(
    work: Callable[[Item], Result], items: Sequence[Item], label: str
) -> Iterator[Result | MmcosError]:
    """Each item's result in order, or its error, so that one bad file does not hide the next."""

    def attempt(item: Item) -> Result | MmcosError:
        try:
            return work(item)
        except MmcosError as error:
            return MmcosError(str(error))  # without the traceback, which holds the pixels

    yield from tqdm(parallel_map(attempt, items), label, len(items), leave=False, unit='file', disable=None)
