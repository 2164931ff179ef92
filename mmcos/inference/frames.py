"""Predicting over the frames of a video, or the pages of a stack, in bounded memory."""

import base64
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from fractions import Fraction
from itertools import islice
from pathlib import Path

import numpy as np

from mmcos.errors import MmcosError
from mmcos.folders.record import append_line, read_lines
from mmcos.folders.walking import is_picture
from mmcos.imaging.reading import read_pages
from mmcos.imaging.video import Frame, read_video
from mmcos.inference.objects import FoundObject
from mmcos.inference.prediction import Prediction
from mmcos.inference.predictor import Predictor, Prepared, in_batches
from mmcos.inference.tracks import FrameResult, link
from mmcos.parallel import run_ahead, thread_count


def stream(predictor: Predictor, path: Path, every: float | None = None) -> Iterator[FrameResult]:
    """Each frame's result in order, with its image."""
    check_every(every)
    bits = predictor.bits_for([path])
    for frame, result in with_frames(link(look(predictor, path, every, bits)), path, every, bits):
        yield replace(result, image=frame.pixels)


def check_every(every: float | None) -> None:
    if every is not None and not 0 < every < float('inf'):
        raise MmcosError(f'The time between frames is a number of seconds above 0, not {every}.')


def read_frames(path: Path, every: float | None, bits: int | None) -> Iterator[Frame]:
    """A stack has no times, so its pages are shown for a second each, and none is passed over."""
    if not is_picture(path):
        return read_video(path, every)
    return (Frame(page, Fraction(n), Fraction(1), n) for n, page in enumerate(read_pages(path, bits)))


def with_frames(
    results: Iterator[FrameResult], path: Path, every: float | None, bits: int | None
) -> Iterator[tuple[Frame, FrameResult]]:
    """Decoding a second time costs far less than the network, and no pixels wait while a track is undecided."""
    return ((frame, result) for result, frame in zip(results, read_frames(path, every, bits)))


def look(
    predictor: Predictor,
    path: Path,
    every: float | None,
    bits: int | None,
    notes: Path | None = None,
    restore: bool = False,
) -> Iterator[FrameResult]:
    """What the network sees in each frame alone. With a file for `notes`, a stopped run goes on where it was.

    With `restore`, each frame that is not in the notes comes with its restored `image`.
    """
    done, before = 0, 0.0
    for _, fields in read_lines(notes) if notes else ():
        yield (result := _from_notes(fields))
        done, before = done + 1, result.time

    def prepare(frame: Frame) -> Prepared:
        return predictor.prepare(frame.pixels)

    def describe(seen: tuple[Frame, Prediction]) -> FrameResult:
        (_, time, duration, number), prediction = seen[0], replace(seen[1])
        span = max(float(duration or 0), 0 if is_picture(path) else every or 0)
        found = prediction.score, prediction.objects, prediction.restored if restore else None
        return FrameResult(number, float(time), span, prediction.size, *found)

    with ThreadPoolExecutor(thread_count()) as pool:
        depth, frames = predictor.photos_at_once, islice(read_frames(path, every, bits), done, None)
        batches = in_batches(run_ahead(pool, prepare, frames, depth), depth)
        seen = (
            (frame, prediction)
            for batch in batches
            for (frame, _), prediction in zip(
                batch, predictor.infer([work.result() for _, work in batch], restore)
            )
        )
        for _, work in run_ahead(pool, describe, seen, depth):
            result = work.result()
            result.span, before = max(result.span, result.time - before), result.time
            if notes:
                append_line(notes, _to_notes(result))
            yield result


def _to_notes(result: FrameResult) -> list[object]:
    objects = [
        [
            one.area,
            one.box,
            one.centre,
            one.confidence,
            base64.b64encode(zlib.compress(np.packbits(one.mask).tobytes())).decode(),
        ]
        for one in result.objects
    ]
    return [result.number, result.time, result.span, result.size, result.score, objects]


def _from_notes(fields: list) -> FrameResult:
    number, time, span, (height, width), score, objects = fields
    found = []
    for area, box, centre, confidence, packed in objects:
        pixels = np.frombuffer(zlib.decompress(base64.b64decode(packed)), np.uint8)
        mask = np.unpackbits(pixels, count=box[2] * box[3]).reshape(box[3], box[2]).view(bool)
        found.append(FoundObject(area, tuple(box), tuple(centre), confidence, mask))
    return FrameResult(number, time, span, (height, width), score, found)
