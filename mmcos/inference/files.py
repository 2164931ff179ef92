"""Predicting over files: reading, the network and writing run side by side, in bounded memory."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from typing import TypeVar

import numpy as np
from tqdm import tqdm

from mmcos.errors import MmcosError
from mmcos.folders.outputs import Results
from mmcos.imaging.overlay import cut_out, overlay
from mmcos.imaging.reading import read_alpha, read_image
from mmcos.imaging.video import Frame, read_video, write_video
from mmcos.imaging.writing import write_image
from mmcos.inference.plan import TABLES, Job
from mmcos.inference.prediction import Prediction, to_bytes
from mmcos.inference.predictor import Predictor, Prepared, in_batches
from mmcos.inference.tables import Decision, decide, write_tables
from mmcos.log import printable
from mmcos.parallel import run_ahead, thread_count

Item = TypeVar('Item')


def picture(
    kind: str | None,
    prediction: Prediction,
    photo: Callable[[], np.ndarray],
    alpha: Callable[[], np.ndarray | None],
) -> np.ndarray:
    """The 8-bit probability, or with a `kind`, one of the extra pictures. The photo is read only if it is needed."""
    if kind == 'overlay':
        return overlay(photo(), prediction.mask)
    if kind == 'cutout':
        levels = to_bytes(prediction.probability)
        if prediction.threshold != 0.5 or prediction.min_area > 1:
            levels = levels * prediction.mask
        return cut_out(photo(), levels, alpha())
    return to_bytes(prediction.probability) if kind is None else getattr(prediction, kind)


class FileRun:
    """Writes every job's results. A file that fails is kept in `faults`, and the rest go on."""

    def __init__(self, predictor: Predictor, results: Results, extras: Sequence[str], tables: bool) -> None:
        if 'restored' in extras and not predictor.restores:
            raise MmcosError('This model does not restore images; --restored needs a NUN checkpoint.')
        self.predictor, self.results, self.extras, self.tables = predictor, results, extras, tables
        self.faults: list[str] = []
        self.decisions: list[Decision] = []
        self._depth = 1 if predictor.tile else 2 * predictor.batch_size

    def run(self, jobs: Sequence[Job]) -> None:
        with ThreadPoolExecutor(thread_count()) as self._pool:
            self._images([job for job in jobs if not job.is_video])
            for job in jobs:
                if job.is_video:
                    self._attempt(self._video, job)
        if self.tables:
            paths = [self.results.folder / name for name in TABLES]
            write_tables(self.decisions, *paths)
            for path in paths:
                self.results.record(path)

    def _attempt(self, work: Callable[..., Item], *arguments: object) -> Item | None:
        try:
            return work(*arguments)
        except (MmcosError, OSError) as error:
            self.faults.append(str(error))
            return None

    def _predicted(
        self, items: Iterable[Item], prepare: Callable[[Item], Prepared], restore: bool = False
    ) -> Iterator[tuple[Item, Prediction]]:
        read = (
            (item, self._attempt(work.result))
            for item, work in run_ahead(self._pool, prepare, items, self._depth)
        )
        for batch in in_batches(((item, one) for item, one in read if one), self.predictor.photos_at_once):
            yield from zip(
                (item for item, _ in batch), self.predictor.infer([one for _, one in batch], restore)
            )

    def _images(self, jobs: Sequence[Job]) -> None:
        predicted = self._predicted(
            jobs, lambda job: self.predictor.prepare(job.source), 'restored' in self.extras
        )
        written = run_ahead(self._pool, lambda result: self._write(*result), predicted, self._depth)
        for _, work in tqdm(written, total=len(jobs), unit='image', disable=None if jobs else True):
            if decision := self._attempt(work.result):
                self.decisions.append(decision)

    def _write(self, job: Job, prediction: Prediction) -> Decision | None:
        # Queued results keep only their small maps; the full-size arrays belong to this copy.
        prediction = replace(prediction)
        photo = cache(lambda: read_image(job.source))
        for extra in (None, *self.extras):
            write_image(job.output(extra), picture(extra, prediction, photo, lambda: read_alpha(job.source)))
            self.results.record(job.output(extra))
        return decide(prediction, job.source, job.name) if self.tables else None

    def _video(self, job: Job) -> None:
        decisions: list[Decision] = []

        def draw(result: tuple[int, tuple[Frame, Prediction]]) -> Frame:
            number, (frame, prediction) = result[0], result[1]
            prediction = replace(prediction)
            if self.tables:
                decisions.append(decide(prediction, job.source, job.name, number))
            return frame._replace(pixels=overlay(frame.pixels, prediction.mask))

        predicted = self._predicted(
            read_video(job.source), lambda frame: self.predictor.prepare(frame.pixels)
        )
        drawn = (work.result() for _, work in run_ahead(self._pool, draw, enumerate(predicted), self._depth))
        write_video(job.output(), tqdm(drawn, printable(job.source.name), unit='frame', disable=None))
        self.results.record(job.output())
        self.decisions += sorted(decisions, key=lambda decision: decision.frame or 0)
