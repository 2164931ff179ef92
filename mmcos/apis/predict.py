"""Predicting over photos, videos and folders, as a job that goes on where it stopped."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

import mmcos
from mmcos.checkpoints.builtin import find_model
from mmcos.errors import MmcosError
from mmcos.folders.outputs import guard, maker_of
from mmcos.folders.results import OF_VIDEOS, TABLES
from mmcos.inference import Predictor
from mmcos.inference.backlog import Backlog, Task, Wanted
from mmcos.inference.files import FileRun, skipped
from mmcos.inference.journal import Journal
from mmcos.inference.plan import plan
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
            text += f' Photos with an object: {totals["photos_with_object"]:,} of {totals["photos"]:,}.'
        if totals['videos']:
            text += f' Videos with an object: {totals["videos_with_object"]:,} of {totals["videos"]:,}.'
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
    out, wanted, paths = Path(out), wanted or Wanted(), list(map(Path, inputs))
    given = {name: value for name, value in decision.items() if value is not None}
    journal = Journal(out, maker_of(model=find_model(model), **given))
    jobs, faults = plan(
        paths, wanted.extras, {done.place: (done.name, done.stem) for done in journal.done.values()}
    )
    if not jobs:
        return Summary(0, 0, 0, 0, faults, Counter())
    if set(wanted.extras) - {'overlay', *OF_VIDEOS} and any(job.is_video for job in jobs):
        logger.warning('A video gets only its overlay, its masks and its restored copy.')
    backlog, before = Backlog(journal, jobs, paths, wanted), journal.positions
    planned = {out / name: task.job.source for task in backlog.tasks for name in task.outputs.values()}
    tables = dict.fromkeys(out / name for name in TABLES if backlog.wanted.tables)
    # All the jobs are shared out, since processes that start apart would not agree on what is left.
    rank, count = rank_and_count()
    mine = {job.name for job in sorted(jobs, key=lambda job: job.is_video)[rank::count]}

    def start() -> Predictor:
        predictor = load() if load else mmcos.load(model, **given)  # type: ignore[arg-type]
        predictor.batch_size = batch_size or predictor.batch_size
        return predictor

    with guard(out, {**planned, **tables}, (job.source for job in jobs), journal.maker):
        journal.amend([done for done in backlog.amended if done.name in mine or done.gone])
        totals = _work(
            [task for task in backlog.tasks if task.job.name in mine], start, journal, backlog.wanted
        )
    files = sum(not job.is_mask for job in jobs)
    names = [task.job.name for task in backlog.tasks if not task.job.is_mask]
    unread = {name: done.fault for name in names if (done := journal.done.get(name)) and done.fault}
    left = sum(name not in unread and journal.positions.get(name) == before.get(name) for name in names)
    faults += unread.values()
    return Summary(files, files - left - len(unread), files - len(names), left, faults, totals)


def _work(
    tasks: list[Task], start: Callable[[], Predictor], journal: Journal, wanted: Wanted
) -> Counter[str]:
    for done, findings in (skipped(task, journal.maker) for task in tasks if task.job.is_mask):
        if done != journal.done.get(done.name):
            journal.add(done, findings)
    if tasks := [task for task in tasks if not task.job.is_mask]:
        files, due = FileRun(start(), journal.out, wanted, journal.maker), time.monotonic() + _TABLE_SECONDS
        try:
            with closing(files.run(tasks)) as outcomes:
                for outcome in outcomes:
                    journal.add(*outcome)
                    if wanted.tables and (now := time.monotonic()) > due:
                        with suppress(OSError, MmcosError):  # a spreadsheet may hold one for now
                            journal.write_tables()
                        due = time.monotonic() + max(_TABLE_SECONDS, (time.monotonic() - now) / _TABLE_SHARE)
        except KeyboardInterrupt:
            if wanted.tables:
                journal.write_tables()
            logger.info('Stopped. The same command goes on from here.')
            raise
    if wanted.tables:
        return journal.write_tables()
    journal.read()
    return Counter()
