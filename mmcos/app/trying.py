"""The calls of `mmcos app`, where a user tries models on one photo at a time."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from secrets import token_hex
from threading import Lock
from typing import NamedTuple

from mmcos import __version__
from mmcos.apis.loading import model_file
from mmcos.app.server import UPLOAD_MEGABYTES, Calls, announced, preview
from mmcos.app.visit import Degradations, Visit
from mmcos.checkpoints.builtin import builtin_models, card_opening, find_model
from mmcos.errors import MmcosError
from mmcos.files import file_sha256
from mmcos.inference import Predictor
from mmcos.inference.decision import LOWEST, as_points, in_points
from mmcos.inference.prediction import Prediction
from mmcos.log import printable

_MOST_ROWS = 20
_MOST_VISITS = 8  # a tab whose photo was let go sends it again


class Loaded(NamedTuple):
    state: tuple[int, ...]  # of its file
    sha256: str
    predictor: Predictor


class Trying:
    """`load` is called when a model is first needed, and again when its file has changed."""

    def __init__(self, models: Sequence[str], load: Callable[[str], Predictor]) -> None:
        self._models, self._load, self._turn = models, load, Lock()
        self._loaded: dict[str, Loaded] = {}
        self._visits: dict[str, Visit] = {}

    @property
    def calls(self) -> Calls:
        return dict(begin=self.begin, take=self.take, show=self.show, pack=self.pack, leave=self.leave)

    def begin(self) -> dict[str, object]:
        return dict(models=[(name, _terms(name)) for name in self._models], megabytes=UPLOAD_MEGABYTES)

    def take(self, name: str, data: bytes) -> str:
        """Returns a name for the visit that nobody else can guess."""
        self._visits[key := token_hex(16)] = Visit(name, data)
        for oldest in list(self._visits)[:-_MOST_VISITS]:
            self.leave(oldest)
        return key

    def leave(self, visit: str) -> None:
        self._visits.pop(visit, None)

    def show(
        self,
        visit: str,
        model: str,
        view: str,
        degradations: Degradations,
        threshold: float | None,
        min_area: float | None,
        outline: float | None,
    ) -> dict[str, object] | None:
        """None if the photo must be sent again. A number is brought into its range, and None is the model's own."""
        if not (tab := self._visits.get(visit)):
            return None
        _, sha256, predictor = self._model(model)
        chosen = min(threshold, 99.9) if threshold and threshold > 0 else predictor.threshold
        points = max(chosen, LOWEST) if in_points(chosen) else as_points(chosen)
        area = predictor.min_area if min_area is None else max(round(min_area), 0)
        view = 'overlay' if view == 'restored' and not predictor.restores else view
        typed = f' (a probability of {chosen:g})' if chosen == threshold and not in_points(chosen) else ''
        settings = dict(model=model, model_sha256=sha256, threshold=points, min_area=area, outline=outline)
        with tab.in_use:
            prediction = tab.predict(predictor, self._turn, degradations, points, area, outline)
            return dict(
                settings=dict(settings, degradations=degradations, mmcos=__version__),
                verdict=_verdict(printable(tab.name), prediction, f'{points:g}{typed}'),
                rows=_rows(prediction),
                count=len(prediction.objects),
                restores=predictor.restores,
                view=view,
                picture=preview(tab.picture(view)),
                photo=preview(tab.photo) if view in ('overlay', 'restored') else None,
            )

    def pack(self, visit: str, settings: dict[str, object]) -> bytes | None:
        """What `show` last gave."""
        return tab.archive(settings) if (tab := self._visits.get(visit)) else None

    def _model(self, name: str) -> Loaded:
        if name not in self._models:
            raise MmcosError(f'{name} is no longer served. Reload the page.')
        status = (file := model_file(name)).stat()
        state = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns

        def current() -> Loaded | None:
            return found if (found := self._loaded.get(name)) and found.state == state else None

        if loaded := current():
            return loaded
        with self._turn, announced(f'Loading {name}…'):
            self._loaded[name] = current() or Loaded(state, file_sha256(file), self._load(name))
            return self._loaded[name]


def _terms(model: str) -> str:
    """The opening of a built-in model's card, without its title."""
    if model not in builtin_models() or find_model(model) != builtin_models()[model]:
        return ''
    return card_opening(model).partition('\n')[2].strip().replace('`', '')


def _verdict(name: str, prediction: Prediction, threshold: str) -> str:
    count, area = len(prediction.objects), prediction.min_area
    found = f'{count:,} object{"s" * (count > 1)}' if count else 'no object'
    text = f'Found {found} in {name} at a threshold of {threshold}. '
    text += f'The photo scores {prediction.score:g} out of 100.'
    unsized = replace(prediction, min_area=0).objects if area > 1 else []
    if small := sum(not prediction.mask[one.window][one.mask].any() for one in unsized):
        text += f' The smallest size, {area:,} px, removed {small:,} object{"s" * (small > 1)}.'
    return text


def _rows(prediction: Prediction) -> list[tuple[str, ...]]:
    height, width = prediction.size
    return [
        (
            str(number),
            f'{one.confidence:.1f}',
            f'{one.area:,}',
            f'{one.area / (height * width):.1%}',
            '{:.0f}, {:.0f}'.format(*one.centre),
            '{} × {}'.format(*one.box[2:]),
        )
        for number, one in enumerate(prediction.objects[:_MOST_ROWS], 1)
    ]
