"""Predicting over files: reading, the network and writing run side by side, in bounded memory."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from itertools import islice
from typing import Any, TypeVar

import numpy as np
from tqdm import tqdm

from mmcos.apis.predict_plan import Job
from mmcos.apis.predictor import Prediction, Predictor
from mmcos.errors import MmcosError
from mmcos.imaging.overlay import cut_out, overlay
from mmcos.imaging.reading import read_image
from mmcos.imaging.video import Video, write_video
from mmcos.imaging.writing import write_image
from mmcos.parallel import run_ahead

Item = TypeVar('Item')
# Each thread holds a full-size image.
_THREADS = min(os.cpu_count() or 1, 8)


def predict_files(predictor: Predictor, jobs: Sequence[Job], extras: Sequence[str]) -> list[str]:
    """Write every job's results. Returns a message for each file that failed."""
    if 'restored' in extras and not predictor.restores:
        raise MmcosError('This model does not restore images; --restored needs a NUN checkpoint.')
    faults: list[str] = []
    with ThreadPoolExecutor(_THREADS) as pool:
        images = [job for job in jobs if not job.is_video]
        results = _predict_images(predictor, images, 'restored' in extras, pool, faults)
        written = run_ahead(pool, lambda result: _write(*result, extras), results, 2 * predictor.batch_size)
        for _, write in tqdm(written, total=len(images), unit='image', disable=None if images else True):
            write.result()
        for job in jobs:
            if job.is_video:
                try:
                    _predict_video(predictor, job, pool)
                except MmcosError as error:
                    faults.append(str(error))
    return faults


def _batches(items: Iterator[Item], size: int) -> Iterator[list[Item]]:
    return iter(lambda: list(islice(items, size)), [])


def _predict_images(
    predictor: Predictor, jobs: Sequence[Job], restore: bool, pool: ThreadPoolExecutor, faults: list[str]
) -> Iterator[tuple[Job, Prediction]]:
    def readable() -> Iterator[tuple[Job, Any]]:
        for job, read in run_ahead(
            pool, lambda job: predictor.prepare(job.source), jobs, 2 * predictor.batch_size
        ):
            try:
                yield job, read.result()
            except (MmcosError, OSError) as error:
                faults.append(str(error))

    for batch in _batches(readable(), predictor.batch_size):
        yield from zip(
            (job for job, _ in batch), predictor.infer([prepared for _, prepared in batch], restore)
        )


def _write(job: Job, prediction: Prediction, extras: Sequence[str]) -> None:
    # Queued results keep only their small logits; the full-size arrays belong to this copy.
    prediction = copy(prediction)
    levels = np.rint(prediction.probability * 255).astype(np.uint8)
    write_image(job.output(), levels)
    # Read again, so that no queue holds full-size photos.
    photo: Any = read_image(job.source) if {'overlay', 'cutout'} & set(extras) else None
    pictures: dict[str, Callable[[], Any]] = {
        'mask': lambda: prediction.mask,
        'overlay': lambda: overlay(photo, prediction.mask),
        'cutout': lambda: cut_out(photo, levels),
        'restored': lambda: prediction.restored,
    }
    for extra in extras:
        write_image(job.output(extra), pictures[extra]())


def _predict_video(predictor: Predictor, job: Job, pool: ThreadPoolExecutor) -> None:
    video = Video(job.source)

    def predicted() -> Iterator[tuple[np.ndarray, Prediction]]:
        for batch in _batches(
            run_ahead(pool, predictor.prepare, video, predictor.batch_size), predictor.batch_size
        ):
            yield from zip(
                (frame for frame, _ in batch), predictor.infer([read.result() for _, read in batch])
            )

    drawn = run_ahead(
        pool, lambda result: overlay(result[0], result[1].mask), predicted(), predictor.batch_size
    )
    frames = (draw.result() for _, draw in drawn)
    write_video(
        job.output(),
        tqdm(frames, job.source.name, video.frames or None, unit='frame', disable=None),
        video.rate,
    )
    video.check_complete()
