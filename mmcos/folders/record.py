"""A folder's record of what mmcos wrote in it: a line of JSON for each write, which is only ever added to."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from mmcos.files import file_sha256
from mmcos.parallel import file_lock, rank_and_count

RECORD = '.mmcos-results'


class Entry(NamedTuple):
    """The first release wrote only the first three fields."""

    name: str  # below the folder
    digest: str
    origin: str  # of its source's content
    place: str = ''  # of its source's path
    maker: str = 'unknown'
    size: int = -1
    modified: int = -1
    is_data: bool = False

    def holds(self, folder: Path) -> bool:
        """Whether the file still has this content. It is read only if its time has changed."""
        try:
            status = os.stat(os.path.join(folder, self.name))
        except OSError:
            return False
        if (status.st_size, status.st_mtime_ns) == (self.size, self.modified):
            return True
        return self.size in (-1, status.st_size) and digest(folder / self.name) == self.digest


def read_record(folder: Path) -> dict[str, list[Entry]]:
    """Each file's entries, oldest first."""
    record: dict[str, list[Entry]] = {}
    for _, fields in read_lines(folder / RECORD):
        with suppress(TypeError):
            entry = Entry(*fields)
            record.setdefault(entry.name, []).append(entry)
    return record


def recorded_results(folder: Path) -> set[Path]:
    """The files below a folder that are still as mmcos wrote them, so that no command takes them for data."""
    return {
        folder / name
        for name, entries in read_record(folder).items()
        if any(not entry.is_data and entry.holds(folder) for entry in reversed(entries))
    }


def in_turn(path: Path) -> AbstractContextManager[object]:
    """Lets the processes of one launch at a file one by one."""
    return file_lock(Path(f'{path}.lock')) if rank_and_count()[1] > 1 else nullcontext()


def append_line(path: Path, fields: object) -> None:
    # A network's disk does not keep the appends of several machines apart.
    with in_turn(path), path.open('ab') as file:
        # The break comes first, so that a line that a full disk cut short spoils no other.
        file.write(b'\n' + json.dumps(fields, separators=(',', ':')).encode())


def read_lines(path: Path) -> Iterator[tuple[int, list]]:
    """Each whole line, with its position in the file."""
    if not path.is_file():
        return
    position = 0
    with path.open('rb') as file:
        for line in file:
            with suppress(ValueError):
                yield position, json.loads(line.decode())
            position += len(line)


def digest(path: Path) -> str:
    return file_sha256(path)[:32] if path.is_file() else ''


def origin_of(source: Path) -> str:
    status = os.stat(source)
    return _origin(source, status.st_ino, status.st_size, status.st_ctime_ns, status.st_mtime_ns)


@lru_cache(256)  # one photo has several results
def _origin(source: Path, *_state: object) -> str:
    return hashlib.sha256(digest(source).encode()).hexdigest()[:32]


def place_of(source: Path | str) -> str:
    return hashlib.sha256(os.fsencode(os.path.abspath(source))).hexdigest()[:16]
