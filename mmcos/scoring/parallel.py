"""Mapping over files on every core, in order and in bounded memory."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import cv2

from mmcos.errors import MmcosError
from mmcos.imaging.batches import run_ahead

Item = TypeVar('Item')
Result = TypeVar('Result')

# Enough queued work to keep the other threads busy while one has a large photo.
_AHEAD = 16


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, 'sched_getaffinity') else os.cpu_count() or 1


def parallel_map(
    function: Callable[[Item], Result], items: Iterable[Item], workers: int | None = None
) -> Iterator[Result]:
    """Threads suffice, and start at once, because decoding and OpenCV release the GIL."""
    workers = workers or usable_cores()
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
