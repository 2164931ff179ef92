"""What a job has finished, kept in its output folder: a line of JSON for each file, which is only ever added to."""

import json
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from mmcos.folders.record import append_line, in_turn, read_lines
from mmcos.inference.findings import Findings
from mmcos.inference.tables import tabulate
from mmcos.reports.gallery import Find, remove_find, write_gallery


class Done(NamedTuple):
    """A line, without the findings that end it. The last line for a name counts."""

    name: str
    stem: str
    file: str
    place: str
    maker: str
    state: str  # the file's size and time
    origin: str = ''  # empty if it was skipped
    bits: int | None = None
    every: float | None = None
    frames: int = 0  # 0 for a photo
    finds: int | None = None  # how many of its frames hold an object, or None if nobody asked
    fault: str = ''
    gone: bool = False  # from the tables
    taken: str = ''  # by the camera's clock


class Journal:
    def __init__(self, out: Path, maker: str) -> None:
        self.out, self.maker, self._path = out, maker, out / '.mmcos-job'
        self.read()

    def read(self) -> None:
        """Only the short part of each line stays in memory."""
        self.done: dict[str, Done] = {}
        self.positions: dict[str, int] = {}
        for position, (fields, _) in read_lines(self._path):
            done = Done(*fields)
            self.done[done.name], self.positions[done.name] = done, position

    def add(self, done: Done, findings: Findings | None) -> None:
        append_line(self._path, [done, findings and json.dumps(findings, separators=(',', ':'))])

    def amend(self, changed: Sequence[Done]) -> None:
        for done, findings in self._with_findings(changed):
            self.add(done, findings)
            if done.gone:  # no hidden copy may outlive a photo that its owner deleted
                remove_find(self.out, done.name)

    def write_tables(self) -> Counter[str]:
        """With all that any process has finished, so that the last one to come here leaves them whole."""
        with in_turn(self.out / '.mmcos-tables'):
            self.read()
            lines = _unmoved(
                [done for done in self.done.values() if done.maker == self.maker and not done.gone]
            )
            lines.sort(key=lambda done: done.name.rpartition('/'))
            files = (
                (_as_seen_from_here(done), done.name, rows)
                for done, rows in self._with_findings(lines)
                if rows
            )
            totals = tabulate(files, self.out)
            found = self._with_findings([done for done in lines if done.finds])
            finds = (_find(done, rows) for done, rows in found if rows)
            write_gallery(self.out, finds, totals['photos'] + totals['videos'])
            return totals

    def _with_findings(self, lines: Sequence[Done]) -> Iterator[tuple[Done, Findings | None]]:
        if lines:
            with self._path.open('rb') as file:
                for done in lines:
                    file.seek(self.positions[done.name])
                    text = json.loads(file.readline())[1]
                    yield done, text and Findings(*json.loads(text))


def _as_seen_from_here(done: Done) -> str:
    """Its path as it was typed, unless that was in another folder, where it may have meant another file."""
    return done.file if os.path.abspath(done.file) == done.place else done.place


def _find(done: Done, findings: Findings) -> Find:
    frame, time, confidence, boxes = findings.surest()
    moment = '' if frame is None else f'frame {frame}' if time is None else f'at {time:g} s'
    note = ', '.join(filter(None, [findings.taken, moment]))
    return Find(done.name, done.place, confidence, len(boxes), note)


def _unmoved(lines: list[Done]) -> list[Done]:
    """A photo that was moved, and then judged under another name, must not count twice."""
    counts = Counter(done.origin for done in lines if done.origin)
    twins = [done for done in lines if counts[done.origin] > 1]
    present = {done.name: done.origin for done in twins if os.path.exists(done.place)}
    found = set(present.values())
    return [done for done in lines if done.name in present or done.origin not in found]
