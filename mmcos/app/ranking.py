"""A folder's photos, the least certain first. They are scored while the user reviews those scored so far."""

import heapq
import random
import time
from collections import deque
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import TypeVar

from mmcos.app.dataset import Dataset, key_of
from mmcos.errors import MmcosError
from mmcos.folders.record import append_line, read_lines
from mmcos.inference import Predictor
from mmcos.inference.decision import as_points, points
from mmcos.inference.plan import Job
from mmcos.inference.prediction import Prediction
from mmcos.log import logger

_NOTES = '.mmcos-review'  # scores and skips, a line for each change
_HEAD_START = 2  # seconds of scoring before the first photo is chosen
_READY, _KEPT = 8, 64  # the next photos whose maps are made in advance, and whose maps are not let go
Result = TypeVar('Result')


@dataclass
class Photo:
    job: Job
    key: str
    score: float | None = None
    skipped: float = 0  # when


class Ranking:
    """`maker` stands for the model and its settings: only their scores are taken over from an earlier start."""

    def __init__(self, predictor: Predictor, maker: str, jobs: Sequence[Job], dataset: Dataset) -> None:
        self.predictor, self._maker, self._dataset = predictor, maker, dataset
        self.bits, self.threshold = (
            predictor.bits_for(job.source for job in jobs),
            as_points(predictor.threshold),
        )
        self.photos: dict[str, Photo] = {}
        self._maps: dict[str, Prediction] = {}
        self._unreadable: set[str] = set()
        self._worker, self._start = ThreadPoolExecutor(1), time.monotonic()
        notes = {(line[0], line[1]): line[2:] for _, line in read_lines(dataset.root / _NOTES)}
        self._unscored: deque[Photo] = deque()
        # Shuffled, so that those scored first are a fair sample of the folder.
        for job in random.Random(0).sample(jobs, len(jobs)):
            key, by, score, skipped = notes.get((job.place, job.state), ('', '', None, 0))
            photo = Photo(job, key, score if by == maker else None, skipped)
            if key:
                self.photos.setdefault(key, photo)
            if photo.score is None and key not in dataset.keys:
                self._unscored.append(photo)

    def in_turn(self, work: Callable[[], Result]) -> Result:
        """Networks run one at a time, and in the order asked, so a box waits for one photo at most."""
        return self._worker.submit(work).result()

    def run(self) -> None:
        """Until the process is told to stop."""
        while True:
            front = self._front(_KEPT)
            self.photos_left()
            for key in set(self._maps) - {photo.key for photo in front}:
                del self._maps[key]
            if cold := [photo for photo in front[:_READY] if photo.key not in self._maps]:
                self.prediction(cold[0])
            elif self._unscored:
                self._score(self._unscored[0])
                self._unscored.popleft()
            else:
                time.sleep(0.2)

    def next(self, held: Collection[str]) -> Photo | None:
        """The best that a page does not hold yet. Skipped photos come again once no other is left."""
        scoring = self.is_scoring
        best = next((photo for photo in self._front(len(held) + 1) if photo.key not in held), None)
        too_soon = time.monotonic() < self._start + _HEAD_START or (best and best.skipped)
        return None if scoring and too_soon else best

    @property
    def is_scoring(self) -> bool:
        return bool(self._unscored)

    def prediction(self, photo: Photo) -> Prediction | None:
        """None for a photo that cannot be read, which is then left out."""

        def predict() -> Prediction | None:
            if found := self._maps.get(photo.key):
                return found
            try:
                prepared = self.predictor.prepare(photo.job.source, self.bits)
            except (MmcosError, OSError) as error:
                self.leave_out(photo, error)
                return None
            found = self._maps[photo.key] = self.predictor.infer([prepared])[0]
            return found

        found = self._maps.get(photo.key) or self.in_turn(predict)
        return found and replace(found, threshold=self.threshold)  # the full-size arrays belong to this copy

    def leave_out(self, photo: Photo, error: Exception) -> None:
        logger.warning(f'Left out: {error}')
        self._unreadable.add(photo.job.place)

    def note(self, photo: Photo) -> None:
        line = photo.job.place, photo.job.state, photo.key, self._maker, photo.score, photo.skipped
        append_line(self._dataset.root / _NOTES, line)

    def progress(self) -> dict[str, int]:
        waiting = self._waiting()
        return dict(
            saved=len(self._dataset.keys.intersection(list(self.photos))),
            waiting=sum(not photo.skipped for photo in waiting),
            skipped=sum(bool(photo.skipped) for photo in waiting),
            unscored=len(self._unscored),
            unreadable=len(self._unreadable),
        )

    def photos_left(self) -> int:
        """Those not yet seen by a review that has saved some. The dataset is marked while there are any."""
        counts = self.progress()
        left = counts['waiting'] + counts['unscored'] if counts['saved'] else 0
        self._dataset.mark(unfinished=left > 0)
        return left

    def _score(self, photo: Photo) -> None:
        try:
            photo.key = key_of(photo.job.source)
        except OSError as error:
            return self.leave_out(photo, error)
        if photo.key not in self._dataset.keys and (prediction := self.prediction(photo)):
            photo.score = points(prediction.peak)
        self.photos.setdefault(photo.key, photo)  # of two files with one content, one is shown
        self.note(photo)

    def _waiting(self) -> list[Photo]:
        return [
            photo
            for photo in list(self.photos.values())
            if photo.score and photo.key not in self._dataset.keys and photo.job.place not in self._unreadable
        ]

    def _front(self, count: int) -> list[Photo]:
        def rank(photo: Photo) -> tuple[float, float]:
            return photo.skipped, abs((photo.score or 0) - self.threshold)

        return heapq.nsmallest(count, self._waiting(), rank)
