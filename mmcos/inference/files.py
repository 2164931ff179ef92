"""Predicting over files: reading, the network and writing run side by side, in bounded memory."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import cast

import numpy as np
from tqdm import tqdm

from mmcos.errors import MmcosError
from mmcos.folders.outputs import maker_of
from mmcos.folders.record import origin_of
from mmcos.imaging.capture import capture_time
from mmcos.imaging.overlay import cut_out, overlay
from mmcos.imaging.reading import read_alpha, read_image
from mmcos.imaging.video import Frame, write_video
from mmcos.imaging.writing import write_image
from mmcos.inference.backlog import Task, Wanted
from mmcos.inference.findings import Findings, FrameRows, of_photo, of_skipped
from mmcos.inference.frames import look, read_frames, with_frames
from mmcos.inference.journal import Done
from mmcos.inference.polygons import write_labelme
from mmcos.inference.prediction import Prediction, to_bytes
from mmcos.inference.predictor import Item, Predictor, Prepared, in_batches
from mmcos.inference.tracks import FrameResult, link
from mmcos.log import printable
from mmcos.parallel import run_ahead, thread_count, writing_threads
from mmcos.reports.gallery import write_find

Outcome = tuple[Done, Findings | None]


def picture(
    kind: str | None,
    prediction: Prediction,
    photo: Callable[[], np.ndarray],
    alpha: Callable[[], np.ndarray | None],
) -> np.ndarray:
    """The 8-bit probability, or with a `kind`, one of the extra pictures. The photo is read only if it is needed."""
    if kind == 'overlay':
        return overlay(photo(), prediction.mask, prediction.doubtful)
    if kind == 'cutout':
        return cut_out(photo(), prediction.opacity, alpha())
    return to_bytes(prediction.probability) if kind is None else getattr(prediction, kind)


def skipped(task: Task, maker: str, fault: str = '') -> Outcome:
    """For a file that cannot be read, or without a `fault`, for a mask."""
    return _done(task, maker)._replace(fault=fault), of_skipped(
        fault or 'taken for the mask of another image'
    )


def _done(task: Task, maker: str) -> Done:
    job = task.job
    return Done(job.name, job.stem, str(job.source), job.place, maker, job.state)


def _shown(frames: Iterator[Item], source: Path) -> Iterable[Item]:
    return tqdm(frames, printable(source.name), unit='frame', disable=None)


class FileRun:
    """A file that cannot be read is skipped, and the rest go on. A full disk ends the run."""

    def __init__(self, predictor: Predictor, out: Path, wanted: Wanted, maker: str) -> None:
        if 'restored' in wanted.extras and not predictor.restores:
            raise MmcosError('This model does not restore images; --restored needs a NUN checkpoint.')
        self.predictor, self.out, self.wanted, self.maker = predictor, out, wanted, maker
        self._depth = 1 if predictor.tile else 2 * max(predictor.batch_size, thread_count())

    def run(self, tasks: Sequence[Task]) -> Generator[Outcome, None, None]:
        """Each task's outcome, once all its files are written."""
        with writing_threads() as self._pool:
            if photos := [task for task in tasks if not task.has_frames]:
                written = run_ahead(
                    self._pool, self._photo, self._predicted(photos), self._depth, prompt=True
                )
                for (task, _), work in tqdm(written, total=len(photos), unit='image', disable=None):
                    yield self._or_skipped(task, work.result)
            for task in tasks:
                if task.has_frames:
                    yield self._or_skipped(task, partial(self._frames, task))

    def _or_skipped(self, task: Task, work: Callable[[], Outcome]) -> Outcome:
        try:
            return work()
        except (MmcosError, FileNotFoundError) as error:  # a photo may be moved while its turn lasts
            return skipped(task, self.maker, str(error))

    def _bits(self, task: Task) -> int | None:
        return self.predictor.bits_for(found=task.bits)

    def _predicted(self, tasks: Sequence[Task]) -> Iterator[tuple[Task, Prediction | str]]:
        """With a message in place of a prediction where the photo cannot be read."""

        def prepare(task: Task) -> Prepared | str:
            try:
                return self.predictor.prepare(task.job.source, self._bits(task))
            except MmcosError as error:
                return str(error)

        read = ((task, work.result()) for task, work in run_ahead(self._pool, prepare, tasks, self._depth))
        for batch in in_batches(read, self.predictor.photos_at_once):
            restore = any('restored' in task.outputs for task, _ in batch)
            predictions = iter(
                self.predictor.infer([one for _, one in batch if not isinstance(one, str)], restore)
            )
            for task, one in batch:
                yield task, one if isinstance(one, str) else next(predictions)

    def _photo(self, predicted: tuple[Task, Prediction | str]) -> Outcome:
        task, prediction = predicted
        if isinstance(prediction, str):
            return skipped(task, self.maker, prediction)
        # Queued results keep only their small maps; the full-size arrays belong to this copy.
        prediction, source = replace(prediction), task.job.source
        taken, editable = capture_time(source), 'polygons' in self.wanted.extras
        findings = of_photo(prediction, taken, editable) if self.wanted.tables else None
        photo = cache(lambda: read_image(source, bits=self._bits(task)))
        for kind, name in task.outputs.items():
            if self.wanted.pictures == 'found' and not prediction.objects:
                (self.out / name).unlink(missing_ok=True)
            elif kind == 'polygons':
                write_labelme(self.out / name, prediction, source)
            else:
                write_image(self.out / name, picture(kind, prediction, photo, lambda: read_alpha(source)))
        if findings:
            boxes, read = (
                [one.box for one in prediction.objects],
                partial(read_image, source, bits=self._bits(task)),
            )
            write_find(self.out, task.job.name, boxes, prediction.size, read)
        finds = findings and min(len(findings.objects), 1)
        done = _done(task, self.maker)._replace(origin=origin_of(source), bits=task.bits, finds=finds)
        return done._replace(taken=taken), findings

    def _frames(self, task: Task) -> Outcome:
        source, every, bits = task.job.source, self.wanted.every, self._bits(task)
        taken, origin = capture_time(source), origin_of(source)
        notes = self.out / f'.mmcos-frames-{maker_of(of=[self.maker, task.job.name, origin, every, bits])}'
        if 'restored' in task.outputs:  # this pass leaves notes of every frame, so the network runs once
            notes.unlink(missing_ok=True)
            seen = with_frames(look(self.predictor, source, every, bits, notes, True), source, every, bits)
            restored = (frame._replace(pixels=cast(np.ndarray, result.image)) for frame, result in seen)
            write_video(self.out / task.outputs['restored'], _shown(restored, source))
        rows = FrameRows(timed=task.job.is_video)
        linked = link(look(self.predictor, source, every, bits, notes))
        results = map(rows.add, _shown(linked, source))
        drawn = self._drawn(task, with_frames(results, source, every, bits)) if task.outputs else iter(())
        if None in task.outputs:
            write_video(self.out / task.outputs[None], drawn)
        deque(chain(drawn, results), maxlen=0)  # whatever no video has taken
        findings = rows.findings(taken)
        if self.wanted.pictures == 'found' and not findings.objects:
            for kind in task.outputs.keys() - {'mask'}:
                (self.out / task.outputs[kind]).unlink()
        number, _, _, boxes = findings.surest() if findings.objects else (0, 0, 0, [])
        surest = (frame.pixels for frame in read_frames(source, every, bits) if frame.number == number)
        write_find(self.out, task.job.name, boxes, findings.size, lambda _: next(surest))
        notes.unlink()
        frames, finds = len(findings.images), len({row[0] for row in findings.objects})
        done = _done(task, self.maker)._replace(origin=origin, bits=task.bits, every=every)
        return done._replace(frames=frames, finds=finds, taken=taken), findings

    def _drawn(self, task: Task, frames: Iterator[tuple[Frame, FrameResult]]) -> Iterator[Frame]:
        masks = self.out / task.outputs['mask'] if 'mask' in task.outputs else None
        for earlier in masks.parent.glob(f'[!.]{masks.name}') if masks else ():
            earlier.unlink()

        def draw(shown: tuple[Frame, FrameResult]) -> Frame:
            frame, mask = shown[0], shown[1].mask
            if masks and (self.wanted.pictures != 'found' or mask.any()):
                write_image(masks.with_stem(f'{frame.number:06}'), mask)
            return frame._replace(pixels=overlay(frame.pixels, mask))

        return (work.result() for _, work in run_ahead(self._pool, draw, frames, thread_count()))
