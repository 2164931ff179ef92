"""Predicting over photos, videos and folders, as a job that goes on where it stopped."""

import os
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import mmcos
from mmcos.apis.loading import model_file
from mmcos.errors import MmcosError, name_some
from mmcos.folders.outputs import guard, maker_of
from mmcos.folders.record import in_turn
from mmcos.folders.results import TABLES
from mmcos.inference import Predictor
from mmcos.inference.files import FileRun, skipped
from mmcos.inference.journal import Done, Journal, Task, Wanted
from mmcos.inference.plan import Job, plan
from mmcos.inference.tables import tabulate
from mmcos.log import logger
from mmcos.parallel import rank_and_count

# While a job runs, its tables are written anew this often, unless that takes more than such a share of its time.
_TABLE_SECONDS, _TABLE_SHARE = 60, 0.02


@dataclass(frozen=True)
class Summary:
    files: int  # without the masks that were skipped
    done: int  # now or earlier, by any process
    earlier: int
    left: int  # for the other processes of this launch
    faults: list[str]
    totals: Counter[str]  # of `folders.csv`

    def __str__(self) -> str:
        text, totals = f'{self.done:,} of {self.files:,} files done', self.totals
        text += f', {self.earlier:,} of them earlier.' if self.earlier else '.'
        if totals['photos']:
            text += f' Photos with an object: {totals["with_object"]:,} of {totals["photos"]:,}.'
        if totals['videos']:
            text += f' Events: {totals["events"]:,}.'
        return text + (f' Left to the other processes: {self.left:,}.' if self.left else '')


def predict(
    model: str | Path,
    inputs: Sequence[str | Path],
    out: str | Path,
    wanted: Wanted | None = None,
    batch_size: int | None = None,
    load: Callable[[], Predictor] | None = None,
    **decision: float | bool | None,
) -> Summary:
    """Do what `mmcos predict` does. The model is loaded only if something is left to do.

    Args:
        load: loads the model with that `decision`, where `mmcos.load` alone will not do.
        decision: the arguments of `mmcos.load` that change a result, such as `threshold`.
    """
    out, wanted = Path(out), wanted or Wanted()
    given = {name: value for name, value in decision.items() if value is not None}
    journal = Journal(out, maker_of(model=model_file(model), **given))
    known = {done.place: (done.name, done.stem) for done in journal.done.values()}
    jobs, faults = plan(inputs, wanted.extras, known)
    if not jobs:
        return Summary(0, 0, 0, 0, faults, Counter())
    if set(wanted.extras) - {'overlay', 'mask'} and any(job.is_video for job in jobs):
        logger.warning('A video gets only its overlay and its masks.')
    if wanted.pictures != 'all' or _has_tables(journal):  # which must not fall behind
        wanted = replace(wanted, tables=True)
    tasks, amended = journal.review(jobs, wanted)
    amended += _gone(journal, jobs, inputs)
    planned = {out / name: task.job.source for task in tasks for name in task.outputs.values()}
    tables = dict.fromkeys(out / name for name in TABLES if wanted.tables)
    rank, count = rank_and_count()
    # Shared out before anything is counted as finished, on which processes that start apart would not agree.
    mine = {job.name for job in sorted(jobs, key=lambda job: job.is_video)[rank::count]}
    before = journal.positions

    def start() -> FileRun:
        predictor = load() if load else mmcos.load(model, **given)  # type: ignore[arg-type]
        predictor.batch_size = batch_size or predictor.batch_size
        return FileRun(predictor, journal.out, wanted, journal.maker)

    with guard(out, {**planned, **tables}, (job.source for job in jobs), journal.maker):
        journal.amend([done for done in amended if done.name in mine or (done.gone and rank == 0)])
        totals = _work([task for task in tasks if task.job.name in mine], start, journal, wanted)
    files, names = (
        sum(not job.is_mask for job in jobs),
        [task.job.name for task in tasks if not task.job.is_mask],
    )
    unread = {name: done.fault for name in names if (done := journal.done.get(name)) and done.fault}
    left = sum(name not in unread and journal.positions.get(name) == before.get(name) for name in names)
    return Summary(
        files, files - left - len(unread), files - len(names), left, [*faults, *unread.values()], totals
    )


def _work(tasks: list[Task], start: Callable[[], FileRun], journal: Journal, wanted: Wanted) -> Counter[str]:
    masks = [skipped(task, journal.maker) for task in tasks if task.job.is_mask]
    tasks = [task for task in tasks if not task.job.is_mask]
    outcomes = start().run(tasks) if tasks else ()
    due = time.monotonic() + _TABLE_SECONDS
    try:
        for outcome in chain((one for one in masks if one[0] != journal.done.get(one[0].name)), outcomes):
            journal.add(*outcome)
            if wanted.tables and (now := time.monotonic()) > due:
                with suppress(OSError, MmcosError):  # a spreadsheet may hold one for now
                    _bring_up_to_date(journal, True)
                due = time.monotonic() + max(_TABLE_SECONDS, (time.monotonic() - now) / _TABLE_SHARE)
    except KeyboardInterrupt:
        _bring_up_to_date(journal, wanted.tables)
        raise
    return _bring_up_to_date(journal, wanted.tables)


def _bring_up_to_date(journal: Journal, tables: bool) -> Counter[str]:
    """With all that any process has finished, so that the last one to come here leaves the whole tables."""
    with in_turn(journal.out / '.mmcos-tables'):
        journal.read()
        if not tables:
            return Counter()
        lines = [done for done in journal.done.values() if done.maker == journal.maker and not done.gone]
        lines.sort(key=lambda done: done.name.rpartition('/'))
        files = zip(lines, journal.findings([done.name for done in lines]))
        return tabulate(((done.file, done.name, rows) for done, rows in files if rows), journal.out)


def _has_tables(journal: Journal) -> bool:
    entries = journal.record.get('images.csv', [])
    return bool(entries) and entries[-1].maker == journal.maker and (journal.out / 'images.csv').exists()


def _gone(journal: Journal, jobs: Sequence[Job], inputs: Sequence[str | Path]) -> list[Done]:
    """The files that an input folder no longer holds. Those of other folders stay in the tables."""
    folders = tuple(os.path.join(os.path.abspath(given), '') for given in inputs if os.path.isdir(given))
    names = {job.name for job in jobs}
    gone = [
        done._replace(gone=True)
        for done in journal.done.values()
        if not done.gone and done.name not in names and done.place.startswith(folders)
    ]
    if gone:
        logger.warning(f'No longer there, and so not in the tables: {name_some(done.file for done in gone)}.')
    return gone
