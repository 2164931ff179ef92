"""The guard that every command puts on its outputs before it starts."""

import hashlib
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path

from mmcos.errors import MmcosError, name_some
from mmcos.files import file_sha256

# A folder's record of what mmcos wrote in it: one line of JSON for each file.
LEDGER = '.mmcos-results'


def guard_inputs(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Refuse an output that is an input under any name, or that would land in a folder given as an input."""
    outputs = list(outputs)
    present = {_identity(path): path for path in outputs if os.path.exists(path)}
    for given in inputs:
        if given.is_dir():
            folder = given.resolve()
            parents = {path.parent for path in outputs}
            if inside := [parent for parent in parents if parent.resolve().is_relative_to(folder)]:
                raise MmcosError(f'{min(inside)} lies among the data in {given}; write somewhere outside it.')
        elif present and given.exists() and (path := present.get(_identity(given))):
            raise MmcosError(f'{path} is an input, and would be overwritten; write somewhere else.')
    if folders := [path for path in present.values() if path.is_dir()]:
        raise MmcosError(f'{folders[0]} is a folder, so a file cannot be written there.')


class Results:
    """The files that a command will write below `folder`. Making this refuses whatever is in their way.

    A file may be replaced only if mmcos wrote it, from a source with the same content, and nobody has
    changed it since. Call `record` after writing each one.

    Args:
        planned: each output with the file or files that it is made from. None leaves the source open.
        inputs: the files and folders that the command reads, as for `guard_inputs`.
    """

    def __init__(
        self, folder: Path, planned: Mapping[Path, Path | Sequence[Path] | None], inputs: Iterable[Path] = ()
    ) -> None:
        self.folder, self._planned = folder, planned
        self._digest_of_sources = lru_cache(64)(_joint_digest)  # one photo has several results
        guard_inputs(planned, inputs)
        known = _read_ledger(folder)
        taken = [path for path in planned if os.path.lexists(path) and self._entry(path) not in known]
        if taken:
            raise MmcosError(
                f'{name_some(taken)} would be overwritten. mmcos replaces only its own unchanged result '
                'for the same source, so name a new folder, or move what is in the way.'
            )

    def record(self, path: Path) -> None:
        # One short append, so that threads and processes can record side by side.
        with (self.folder / LEDGER).open('a') as ledger:
            ledger.write(self._entry(path) + '\n')

    def _entry(self, path: Path) -> str:
        source = self._planned[path]
        origin = self._digest_of_sources(tuple(source) if isinstance(source, Sequence) else (source,))
        return json.dumps([path.relative_to(self.folder).as_posix(), _digest(path), origin])


def recorded_results(folder: Path) -> set[Path]:
    """The files that mmcos has written below a folder, so that no later command takes them for data."""
    whole = (line for line in _read_ledger(folder) if line.endswith('"]') and line.count('["') == 1)
    return {folder / json.loads(line)[0] for line in whole}


def _read_ledger(folder: Path) -> set[str]:
    ledger = folder / LEDGER
    return set(ledger.read_text(errors='replace').splitlines()) if ledger.is_file() else set()


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def _joint_digest(paths: tuple[Path | None, ...]) -> str:
    return hashlib.sha256(''.join(sorted(map(_digest, paths))).encode()).hexdigest()[:32]


def _digest(path: Path | None) -> str:
    if path is None or not path.is_file():
        return ''
    return file_sha256(path)[:32]
