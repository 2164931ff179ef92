"""What a job has finished, kept in its output folder, and so what is left to do."""

import json
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from mmcos.errors import MmcosError
from mmcos.folders.record import append_line, origin_of, read_lines, read_record
from mmcos.folders.results import PICTURES
from mmcos.imaging.decoding import JPEG_SUFFIXES, read_header
from mmcos.imaging.reading import find_bits
from mmcos.inference.frames import check_every
from mmcos.inference.plan import Job
from mmcos.inference.tables import Findings

JOURNAL = '.mmcos-job'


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
    state: tuple[int, int]  # of the source, before it is read
    has_frames: bool = False
    bits: int | None = None  # of its folder's 16-bit files


class Done(NamedTuple):
    """A line of the journal, without the findings that end it. The last line for a name counts."""

    name: str
    stem: str
    file: str
    place: str
    maker: str
    state: tuple[int, int]
    origin: str = ''  # empty if it was skipped
    bits: int | None = None
    every: float | None = None
    frames: int = 0  # 0 for a photo
    finds: int | None = None  # how many of its frames hold an object, or None if nobody asked
    fault: str = ''
    gone: bool = False  # from its folder, and so from the tables


class Journal:
    def __init__(self, out: Path, maker: str) -> None:
        self.out, self.maker, self._path = out, maker, out / JOURNAL
        self.read()
        self.record = read_record(out)  # read second, as a file is recorded before its line is added

    def read(self) -> None:
        """Only the short part of each line stays in memory."""
        self.done: dict[str, Done] = {}
        self.positions: dict[str, int] = {}
        for position, (fields, _) in read_lines(self._path):
            done = Done(*fields[:5], tuple(fields[5]), *fields[6:])
            self.done[done.name], self.positions[done.name] = done, position

    def add(self, done: Done, findings: Findings | None) -> None:
        append_line(self._path, [done, findings and json.dumps(findings, separators=(',', ':'))])

    def findings(self, names: Sequence[str]) -> Iterator[Findings | None]:
        if not names:
            return
        with self._path.open('rb') as file:
            for name in names:
                file.seek(self.positions[name])
                text = json.loads(file.readline())[1]
                yield text and Findings(*json.loads(text))

    def amend(self, changed: Sequence[Done]) -> None:
        for done, findings in zip(changed, self.findings([done.name for done in changed])):
            self.add(done, findings)

    def review(self, jobs: Sequence[Job], wanted: Wanted) -> tuple[list[Task], list[Done]]:
        """What is left to do, and new lines for the finished files that were only moved, copied or renamed."""
        folders: dict[str, list[Job]] = defaultdict(list)
        for job in jobs:
            folders[os.path.dirname(job.place)].append(job)
        tasks, amended = [], []
        for neighbours in folders.values():
            states = [(job, _state(job)) for job in neighbours]
            seen = [(job, state, self._same(job, state)) for job, state in states]
            left = [task for each in seen if (task := self._task(*each, wanted))]
            unread = any(not task.job.is_mask for task in left)
            if unread and (bits := find_bits(job.source for job in neighbours if not job.is_mask)):
                # New files may show that the folder is deeper than it seemed.
                seen = [
                    (*each, None if done and done.bits not in (None, bits) else done) for *each, done in seen
                ]
                left = [task._replace(bits=bits) for each in seen if (task := self._task(*each, wanted))]
            tasks += left
            for job, state, done in seen:
                now = (job.stem, str(job.source), job.place, state, False)
                if done and now != (done.stem, done.file, done.place, done.state, done.gone):
                    amended.append(
                        done._replace(**dict(zip(('stem', 'file', 'place', 'state', 'gone'), now)))
                    )
        return tasks, amended

    def _same(self, job: Job, state: tuple[int, int]) -> Done | None:
        """Its line, if this maker has judged this very content."""
        done = self.done.get(job.name)
        if done is None or not done.origin or job.is_mask:
            return None
        same = (job.place, state) == (done.place, done.state)
        if not same and state[0] == done.state[0]:
            with suppress(OSError):
                same = origin_of(job.source) == done.origin
        if not same and job.place != done.place:
            raise MmcosError(
                f'The results of {done.file} in {self.out} would be overwritten by those of {job.source}. '
                'Give both of their folders in one command, or name a new output folder.'
            )
        return done if same and done.maker == self.maker else None

    def _task(self, job: Job, state: tuple[int, int], done: Done | None, wanted: Wanted) -> Task | None:
        if done and done.frames and job.is_video and done.every != wanted.every:
            done = None
        has_frames = bool(done.frames) if done else job.is_video or _is_stack(job.source)
        outputs = {} if wanted.pictures == 'none' else job.outputs(wanted.extras, has_frames)
        if done is None:
            if job.name in self.done:  # no picture of its earlier content may stay
                earlier = job.outputs(list(PICTURES), has_frames)
                outputs |= {kind: name for kind, name in earlier.items() if self._count(name, None)}
            return Task(job, outputs, state, has_frames)
        if wanted.pictures == 'found' and done.finds == 0:
            return None
        masks = (done.finds or 0) if wanted.pictures == 'found' else done.frames
        missing = {
            kind: name
            for kind, name in outputs.items()
            if self._count(name, done.origin) < (masks if has_frames and kind == 'mask' else 1)
        }
        if missing or (wanted.tables and done.finds is None):
            return Task(job, missing, state, has_frames)
        return None

    def _count(self, name: str, origin: str | None) -> int:
        """How many files of this name or pattern this maker has written. One that its user corrected counts."""
        names = [name]
        if name.endswith('/*.png'):
            names = [name[:-5] + path.name for path in (self.out / name).parent.glob('*.png')]
        return sum(
            bool(entries := self.record.get(name))
            and entries[-1].maker == self.maker
            and origin in (None, entries[-1].origin)
            and os.path.exists(os.path.join(self.out, name))
            for name in names
        )


def _state(job: Job) -> tuple[int, int]:
    try:
        status = os.stat(job.place)
    except OSError:  # reading it names the cause
        return -1, -1
    return status.st_size, status.st_mtime_ns


def _is_stack(path: Path) -> bool:
    with suppress(MmcosError):
        return path.suffix.lower() not in JPEG_SUFFIXES and read_header(path).pages > 1
    return False
