"""Working through many files on a few threads."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from tqdm import tqdm

from mmcos.errors import MmcosError

Item = TypeVar('Item')
Result = TypeVar('Result')
# Codecs release the GIL. More threads would only hold more large photos in memory at once.
_MAX_THREADS = 4
_BATCH = 256


def run_ahead(
    pool: ThreadPoolExecutor, work: Callable[[Item], Result], items: Iterable[Item], depth: int
) -> Iterator[tuple[Item, Future[Result]]]:
    """Each item with its work, in order, which runs at most `depth` items ahead of the reader."""
    queue: deque[tuple[Item, Future[Result]]] = deque()
    for item in items:
        queue.append((item, pool.submit(work, item)))
        if len(queue) > depth:
            yield queue.popleft()
    while queue:
        yield queue.popleft()


def map_files(
    work: Callable[[Item], Result], items: Sequence[Item], label: str
) -> Iterator[Result | MmcosError]:
    """Each item's result in order, or its error, so that one bad file does not hide the next."""

    def attempt(item: Item) -> Result | MmcosError:
        try:
            return work(item)
        except MmcosError as error:
            return MmcosError(str(error))  # without the traceback, which holds the pixels

    with (
        ThreadPoolExecutor(min(_MAX_THREADS, os.cpu_count() or 1)) as pool,
        tqdm(total=len(items), desc=label, unit='file', leave=False, disable=None) as progress,
    ):
        for start in range(0, len(items), _BATCH):
            for result in pool.map(attempt, items[start : start + _BATCH]):
                progress.update()
                yield result
