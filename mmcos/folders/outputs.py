"""The one guard on outputs. A command names its files before it starts, and writes them inside the block."""

import errno
import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from mmcos.errors import MmcosError, name_some
from mmcos.files import GUARDED
from mmcos.folders.record import RECORD, Entry, append_line, digest, origin_of, place_of, read_record
from mmcos.folders.staging import staging
from mmcos.log import logger

_EMPTY = hashlib.sha256().hexdigest()[:32]
_REMEDY = 'name a new folder, or move what is in the way.'


@contextmanager
def guard(
    folder: Path,
    planned: Mapping[Path, Path | None] | Iterable[Path],
    inputs: Iterable[Path] = (),
    maker: str = '',
    is_data: bool = False,
) -> Iterator[None]:
    """Refuse whatever is in the way of some files below `folder`, keep other runs off them, and record each write.

    A file may be replaced only if mmcos wrote it, from the same source, and nobody has changed it since.
    The processes of one launch may all enter with the same plan.

    Args:
        planned: the outputs, or each with the one file that it is made from. `DIR/*.png` stands for any number.
        inputs: the files and folders that the command reads, as for `guard_inputs`.
        maker: from `maker_of`. Another maker's result is replaced only with all that belongs to it.
        is_data: whether later commands are to take these files for data, and not pass them over as results.
    """
    sources = dict(planned) if isinstance(planned, Mapping) else dict.fromkeys(planned)
    for pattern in [path for path in sources if path.stem == '*']:
        sources.update(dict.fromkeys(pattern.parent.glob(f'[!.]{pattern.name}'), sources[pattern]))
    guard_inputs(sources, inputs)
    _check_folders({path.parent for path in sources})
    named = {path.relative_to(folder).as_posix(): source for path, source in sources.items()}
    with staging(folder, named) as stage:
        writes = _Writes(folder, stage, named, maker, is_data)
        paths = dict.fromkeys(map(os.path.abspath, sources), writes.write)
        GUARDED.update(paths)
        try:
            yield
        finally:
            for path in paths:
                del GUARDED[path]


def maker_of(**settings: object) -> str:
    """A digest of the model and the settings that decide a result. A `Path` counts by its content."""

    def plain(value: object) -> str:
        return digest(value) if isinstance(value, Path) else str(value)

    return hashlib.sha256(json.dumps(settings, sort_keys=True, default=plain).encode()).hexdigest()[:16]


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


class _Writes:
    def __init__(
        self, folder: Path, stage: Path, sources: Mapping[str, Path | None], maker: str, is_data: bool
    ) -> None:
        self.folder, self.stage, self.sources = Path(os.path.abspath(folder)), stage, sources
        self.maker, self.is_data = maker, is_data
        # Files first, then the record: another process of this launch records a file before it appears.
        self._contents = {name: digest(folder / name) for name in sources if os.path.lexists(folder / name)}
        record = read_record(folder) if self._contents else {}
        replaced = {name: self._own(name, record.get(name, [])) for name in self._contents}
        if taken := [
            folder / name for name, entry in replaced.items() if not entry and os.path.lexists(folder / name)
        ]:
            raise MmcosError(
                f'{name_some(taken)} would be overwritten. mmcos replaces only its own unchanged result '
                f'for the same source, so {_REMEDY}'
            )
        if maker:
            others = [entry for entry in replaced.values() if entry and entry.maker not in ('', maker)]
            self._refuse_mixing(folder, others, record)

    def _own(self, name: str, entries: Sequence[Entry]) -> Entry | None:
        source, content = self.sources[name], self._contents[name]
        for entry in reversed(entries):
            if content not in (entry.digest, _EMPTY):  # a power cut may leave one of ours empty
                continue
            if source and (entry.place == place_of(source) or entry.origin == origin_of(source)):
                return entry
            # A plain report never replaces a model's results. The first release marked one by an empty origin.
            if source is None and (self.maker or not entry.maker or entry.origin == _EMPTY):
                return entry
        return None

    def _refuse_mixing(self, folder: Path, replaced: list[Entry], record: Mapping[str, list[Entry]]) -> None:
        """Results belong together if they share a source. One without a source, as a table, belongs to all."""
        makers, origins = {entry.maker for entry in replaced}, {entry.origin for entry in replaced}
        whole = any(self.sources[entry.name] is None for entry in replaced)
        left = [
            folder / name
            for name, entries in record.items()
            if name not in self.sources
            and (entry := entries[-1]).maker in makers
            and (whole or not entry.origin or entry.origin in origins)
            and entry.holds(folder)
        ]
        if left:
            raise MmcosError(
                f'{folder} holds results of another model or other settings, and {name_some(left)} would '
                f'stay beside the new ones; {_REMEDY}'
            )
        if replaced:
            names = name_some(folder / entry.name for entry in replaced)
            logger.warning(f'Replacing the results of another model or other settings: {names}.')

    def _is_known(self, name: str, content: str) -> bool:
        return content == self._contents.get(name) or any(
            entry.digest == content for entry in read_record(self.folder).get(name, [])
        )

    @contextmanager
    def write(self, path: Path) -> Iterator[Path]:
        name = Path(os.path.abspath(path)).relative_to(self.folder).as_posix()
        source = self.sources[name if name in self.sources else Path(name).with_stem('*').as_posix()]
        partial = self.stage / (uuid.uuid4().hex + path.suffix)
        try:
            yield partial
            if os.path.lexists(path) and not self._is_known(name, digest(path)):
                raise MmcosError(f'{path} was changed while mmcos ran, and is kept.')
            status, origin = partial.stat(), (origin_of(source), place_of(source)) if source else ('', '')
            entry = Entry(
                name, digest(partial), *origin, self.maker, status.st_size, status.st_mtime_ns, self.is_data
            )
            # Recorded first, so that no kill can leave a file that the record does not know.
            append_line(self.folder / RECORD, entry)
            _move(partial, path)
            if name in self._contents or source is None:
                self._contents[name] = entry.digest
        finally:
            partial.unlink(missing_ok=True)


def _move(partial: Path, path: Path) -> None:
    try:
        partial.replace(path)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        shutil.move(partial, path)  # its folder is a link to another disk


def _check_folders(folders: Iterable[Path]) -> None:
    for folder in folders:
        present = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
        if not present.is_dir():
            raise MmcosError(f'{present} is not a folder, so nothing can be written in it.')
        if not os.access(present, os.W_OK | os.X_OK):
            raise MmcosError(f'{present} cannot be written to; name another folder.')


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino
