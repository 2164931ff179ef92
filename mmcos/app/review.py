"""The calls of `mmcos review`. The page holds a photo's outlines until it decides, so it outlives a restart."""

import shlex
import time
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import TypedDict

import numpy as np
from pycocotools import mask as coco

from mmcos.apis.loading import is_onnx, model_file
from mmcos.app.boxing import Boxing
from mmcos.app.dataset import Dataset
from mmcos.app.ranking import Photo, Ranking
from mmcos.app.server import Calls, preview, serve
from mmcos.errors import MmcosError, name_some, require
from mmcos.folders.outputs import maker_of
from mmcos.folders.staging import staging
from mmcos.imaging.decoding import read_header
from mmcos.imaging.reading import read_image
from mmcos.inference import Predictor
from mmcos.inference.objects import FoundObject, find_objects
from mmcos.inference.plan import plan
from mmcos.log import logger, printable


class Mark(TypedDict):
    outline: list[int]  # x, y, x, y... along the edges of its pixels
    model: str  # that drew it, if any
    on: bool


def review(
    model: str, load: Callable[[], Predictor], photos: Path, out: Path, port: int | None, device: str | None
) -> None:
    """Serve the page until the process is told to stop."""
    require('werkzeug', 'app')
    file, (jobs, faults) = model_file(model), plan([photos], (), {})
    if videos := [job.source for job in jobs if job.is_video]:
        logger.warning(f'Skipped, as they are not photos: {name_some(videos)}.')
    if not (jobs := [job for job in jobs if not (job.is_video or job.is_mask)]):
        raise MmcosError(faults[0] if faults else f'{photos} holds no photos.')
    dataset = Dataset(out, photos)
    with staging(out, ['images']):  # keeps a second review off it
        predictor = load()
        maker = maker_of(model=file, settings=[predictor.min_area, predictor.tile, predictor.second_look])
        ranking = Ranking(predictor, maker, jobs, dataset)
        serve(
            'review',
            Review(model, ranking, dataset, Boxing(predictor, _shared_name(model), device)).calls,
            port,
            ranking.run,
        )
        if left := ranking.photos_left():
            logger.warning(
                f'The review is unfinished, with {left:,} to go. {out} can train a model now. To calibrate, '
                'finish it first: the photos nearest the threshold are no fair sample.'
            )


class Review:
    def __init__(self, model: str, ranking: Ranking, dataset: Dataset, boxing: Boxing) -> None:
        self._model, self._ranking, self._dataset, self._boxing = model, ranking, dataset, boxing
        self._read = lru_cache(1)(lambda key: read_image(self._photo(key).job.source, bits=ranking.bits))
        self._writing = Lock()

    @property
    def calls(self) -> Calls:
        return {name: getattr(self, name) for name in ('progress', 'next', 'box', 'save', 'skip', 'undo')}

    def progress(self) -> dict[str, object]:
        model, out = self._model, str(self._dataset.root)
        commands = [
            [
                'mmcos',
                'calibrate',
                model,
                out,
                '--save',
                'calibrated' + ('.onnx' if is_onnx(model) else '.pth'),
            ],
            ['mmcos', 'train', '--data-root', out] + ['--load-from', model] * (not is_onnx(model)),
        ]
        return dict(self._ranking.progress(), commands=[printable(shlex.join(one)) for one in commands])

    def next(self, held: list[str]) -> dict[str, object] | str | None:
        """A photo with the model's marks, of which the doubtful ones are off. Or 'soon', or None at the end."""
        scoring = self._ranking.is_scoring
        while photo := self._ranking.next(held):
            try:
                pixels = self._read(photo.key)
            except (MmcosError, OSError) as error:
                self._ranking.leave_out(photo, error)
                continue
            if prediction := self._ranking.prediction(photo):
                marks = _marks(prediction.objects, model := _shared_name(self._model))
                return dict(
                    key=photo.key,
                    name=printable(photo.job.name),
                    picture=preview(pixels),
                    size=prediction.size,
                    score=prediction.score,
                    threshold=prediction.threshold,
                    skipped=bool(photo.skipped),
                    marks=marks + _marks(_regions(prediction.doubtful), model, on=False),
                )
        return 'soon' if scoring else None

    def box(self, key: str, box: list[float]) -> list[Mark]:
        pixels = self._read(key)
        mask, model = self._ranking.in_turn(lambda: self._boxing.outline(key, pixels, box))
        return _marks(_regions(mask), model)

    def save(self, key: str, marks: list[Mark]) -> None:
        job, marks = self._photo(key).job, [mark for mark in marks if mark['on']]
        mask = np.zeros(read_header(job.source).size, bool)
        if marks:
            runs = coco.frPyObjects([mark['outline'] for mark in marks], *mask.shape)
            mask[:] = coco.decode(coco.merge(runs))
        models = dict.fromkeys(mark['model'] for mark in marks if mark['model'])
        with self._writing:
            self._dataset.add(key, job.source, job.name, mask, ', '.join(models))

    def skip(self, key: str) -> None:
        (photo := self._photo(key)).skipped = time.time()
        self._ranking.note(photo)

    def undo(self, key: str) -> None:
        (photo := self._photo(key)).skipped = 0
        self._ranking.note(photo)
        with self._writing:
            self._dataset.remove(key, photo.job.source)

    def _photo(self, key: str) -> Photo:
        if key not in self._ranking.photos:
            raise MmcosError('This photo is no longer part of the review. Reload the page.')
        return self._ranking.photos[key]


def _shared_name(model: str) -> str:
    """For the dataset's record, which others may get: no path, but for the folder that names a run."""
    path = Path(model)
    return '/'.join(path.parts[-2:]) if path.name == 'model.pth' else path.name


def _regions(mask: np.ndarray) -> list[FoundObject]:
    return find_objects(np.where(mask, np.float32(1), np.float32(-1)), 0.5, 0, None)


def _marks(found: list[FoundObject], model: str, on: bool = True) -> list[Mark]:
    return [Mark(outline=one.outline(), model=model, on=on) for one in found]
