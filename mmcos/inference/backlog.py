"""What is left of a job, by its journal, its photos and its results as they are now."""

import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple

from mmcos.errors import MmcosError, name_some
from mmcos.folders.record import Entry, origin_of, read_record
from mmcos.folders.results import PICTURES, TABLES
from mmcos.imaging.capture import capture_time
from mmcos.imaging.decoding import JPEG_SUFFIXES, read_header
from mmcos.imaging.reading import find_bits
from mmcos.inference.frames import check_every
from mmcos.inference.journal import Done, Journal
from mmcos.inference.plan import Job
from mmcos.log import logger

_FEW_EDITS = 3  # files of one folder


@dataclass(frozen=True)
class Wanted:
    """What `predict` is to write."""

    extras: Sequence[str] = ()  # of the `PICTURES`
    tables: bool = False
    pictures: Literal['all', 'found', 'none'] = 'all'  # 'found' is for photos and videos with an object
    every: float | None = None  # seconds between the frames that are looked at

    def __post_init__(self) -> None:
        check_every(self.every)
        if self.extras and self.pictures == 'none':
            raise MmcosError(f'--pictures none writes no {self.extras[0]}; did you mean --pictures found?')


class Task(NamedTuple):
    job: Job
    outputs: dict[str | None, str]  # those that are still to be written
    has_frames: bool = False
    bits: int | None = None  # of its folder's 16-bit files


class Backlog:
    """The `tasks`, and the journal's `amended` lines, for files that were only moved, copied or removed."""

    def __init__(self, journal: Journal, jobs: Sequence[Job], inputs: Sequence[Path], wanted: Wanted) -> None:
        self._journal, self._record = journal, read_record(journal.out)
        self._tabled_by = {entry.maker for name in TABLES for entry in self._written(name)}
        self._has_tables = journal.maker in self._tabled_by
        # Tables that are there must not fall behind.
        self.wanted = replace(wanted, tables=wanted.tables or wanted.pictures != 'all' or self._has_tables)
        self.tasks: list[Task] = []
        self._changed: list[Job] = []
        self.amended = self._gone(jobs, inputs)
        folders: dict[str, list[Job]] = defaultdict(list)
        for job in jobs:
            folders[os.path.dirname(job.place)].append(job)
        for neighbours in folders.values():
            self._review(neighbours)
        if changed := name_some(job.source for job in self._changed):
            logger.warning(f'These files have changed, so their results are replaced: {changed}.')

    def _review(self, jobs: list[Job]) -> None:
        before = len(self._changed)
        lines = [self._line(job) for job in jobs]
        self._refuse_another_card(self._changed[before:], some_stayed=any(lines))
        tasks = [task for task in map(self._task, jobs, lines) if task]
        unread = any(not task.job.is_mask for task in tasks)
        if unread and (bits := find_bits(job.source for job in jobs if not job.is_mask)):
            # New files may show that the folder is deeper than it seemed.
            lines = [done if done and done.bits in (None, bits) else None for done in lines]
            tasks = [task._replace(bits=bits) for task in map(self._task, jobs, lines) if task]
        self.tasks += tasks
        for job, done in zip(jobs, lines):
            now = done and done._replace(
                stem=job.stem, file=str(job.source), place=job.place, state=job.state, gone=False
            )
            if now and now != done:
                self.amended.append(now)

    def _refuse_another_card(self, changed: list[Job], some_stayed: bool) -> None:
        """Cameras reuse names. The capture times tell an edit from another photo, or else how many have changed."""
        times = {
            job.source: (self._journal.done[job.name].taken, capture_time(job.source)) for job in changed
        }
        others = [path for path, (then, now) in times.items() if then and now and then != now]
        undated = [path for path, both in times.items() if not all(both)]
        if others := others or (undated if len(undated) >= _FEW_EDITS and not some_stayed else []):
            raise MmcosError(
                f'{name_some(others)} would replace the results of other photos of those names in '
                f'{self._journal.out}. Copy each card into a folder of its own, or name a new output folder.'
            )

    def _line(self, job: Job) -> Done | None:
        """Its line, if this maker has judged this very content in this way."""
        done = self._journal.done.get(job.name)
        if done is None or not done.origin or done.maker != self._journal.maker:
            return None
        if (job.place, job.state) != (done.place, done.state) and _origin(job) != done.origin:
            if job.place != done.place and self._has_tables and not done.gone:
                raise MmcosError(
                    f'The results of {done.file} in {self._journal.out} would be overwritten by those of '
                    f'{job.source}. Give both of their folders in one command, or name a new output folder.'
                )
            if not done.gone:
                self._changed.append(job)
            return None
        return None if job.is_video and done.every != self.wanted.every else done

    def _task(self, job: Job, done: Done | None) -> Task | None:
        wanted, maker = self.wanted, self._journal.maker
        has_frames = bool(done.frames) if done else job.is_video or _is_stack(job)
        outputs = {} if wanted.pictures == 'none' else job.outputs(wanted.extras, has_frames)
        if done is None:
            for kind, name in job.outputs(list(PICTURES), has_frames).items():
                earlier = [] if kind in outputs else self._written(name)
                if any(entry.maker == maker for entry in earlier) and job.name in self._journal.done:
                    outputs[kind] = name  # no picture of its earlier content may stay
                elif earlier and wanted.pictures == 'none' and earlier[0].maker != maker:
                    raise MmcosError(
                        f'{self._journal.out / name} is of another model or other settings, and would stay '
                        'beside the new tables; name a new folder.'
                    )
            return Task(job, outputs, has_frames)
        if wanted.pictures == 'found' and done.finds == 0:
            return None
        masks = (done.finds or 0) if wanted.pictures == 'found' else done.frames
        missing = {
            kind: name
            for kind, name in outputs.items()
            if sum((entry.maker, entry.origin) == (maker, done.origin) for entry in self._written(name))
            < (masks if has_frames and kind == 'mask' else 1)
        }
        return Task(job, missing, has_frames) if missing or (wanted.tables and done.finds is None) else None

    def _written(self, name: str) -> list[Entry]:
        """The last entry of each file of this name or pattern that is there, even if its user has corrected it."""
        out, names = self._journal.out, [name]
        if name.endswith('/*.png'):
            names = [name.removesuffix('*.png') + path.name for path in (out / name).parent.glob('*.png')]
        return [
            self._record[one][-1]
            for one in names
            if one in self._record and _has_content(os.path.join(out, one))
        ]

    def _gone(self, jobs: Sequence[Job], inputs: Sequence[Path]) -> list[Done]:
        """What an input folder no longer holds. The files of other folders stay for as long as the tables do."""
        folders = tuple(os.path.join(os.path.abspath(given), '') for given in inputs if given.is_dir())
        names = {job.name for job in jobs}
        absent = [done for done in self._journal.done.values() if not done.gone and done.name not in names]
        gone = [done for done in absent if done.place.startswith(folders)] if self._tabled_by else absent
        others = self._tabled_by - {self._journal.maker} if self.wanted.tables else set()
        if lost := [
            done.file for done in absent if done.maker in others and not done.place.startswith(folders)
        ]:
            raise MmcosError(
                f'The tables in {self._journal.out} are of another model or other settings, and would lose '
                f'{name_some(lost)}. Give all their folders in one command, or name a new output folder.'
            )
        if self._has_tables and gone:
            logger.warning(
                f'No longer there, and so not in the tables: {name_some(done.file for done in gone)}.'
            )
        return [done._replace(gone=True) for done in gone if self.wanted.tables]


def _has_content(path: str) -> bool:
    """A power cut can leave a file empty."""
    return os.path.exists(path) and os.path.getsize(path) > 0


def _origin(job: Job) -> str:
    with suppress(OSError):  # whoever reads the file names it
        return origin_of(job.source)
    return ''


def _is_stack(job: Job) -> bool:
    with suppress(MmcosError):
        return (
            not (job.is_mask or job.source.suffix.lower() in JPEG_SUFFIXES)
            and read_header(job.source).pages > 1
        )
    return False
