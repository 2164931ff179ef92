"""The one way from images to predictions, for every command and for Python."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby, islice
from os import PathLike
from pathlib import Path
from typing import NamedTuple, TypeVar, overload

import numpy as np
from PIL import Image

from mmcos.errors import MmcosError
from mmcos.imaging.reading import read_image, to_rgb
from mmcos.inference.backend import Backend, Maps, Size, check_finite
from mmcos.inference.prediction import Prediction, check_decision
from mmcos.inference.tiles import run_in_tiles

ImageLike = str | PathLike | Image.Image | np.ndarray
Item = TypeVar('Item')


class Prepared(NamedTuple):
    pixels: np.ndarray  # uint8 RGB, at the network's scale
    size: Size  # of the original
    tile: Size | None = None


class Predictor:
    """A trained model. See `mmcos.load`."""

    def __init__(
        self, backend: Backend, threshold: float | None = None, min_area: int = 0, tile: bool | None = None
    ) -> None:
        self.backend, self.batch_size = backend, backend.batch_size
        self.threshold = backend.info.threshold if threshold is None else threshold
        self.min_area = min_area
        self.tile = backend.info.tiled if tile is None else tile
        self.restores = backend.info.restores
        check_decision(self.threshold, min_area)

    @property
    def photos_at_once(self) -> int:
        """A photo that is tiled stays at its full size, and fills batches by itself."""
        return 1 if self.tile else self.batch_size

    @overload
    def __call__(self, images: ImageLike) -> Prediction: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, images: Iterable[ImageLike]) -> list[Prediction]: ...

    def __call__(self, images: ImageLike | Iterable[ImageLike]) -> Prediction | list[Prediction]:
        """A `Prediction` for a path, a PIL image or an RGB array, or a list of them for several."""
        if isinstance(images, ImageLike):
            return self.infer([self.prepare(images)])[0]
        if hasattr(images, 'shape') or isinstance(images, bytes) or not isinstance(images, Iterable):
            raise MmcosError(
                f'Expected a path, a PIL image, an RGB array or a list, not {type(images).__name__}.'
            )
        batches = in_batches(map(self.prepare, images), self.photos_at_once)
        return [prediction for batch in batches for prediction in self.infer(batch)]

    def prepare(self, image: ImageLike) -> Prepared:
        """Read and resize one image. Threads may call this side by side."""
        photo = read_image(Path(image)) if isinstance(image, str | PathLike) else to_rgb(image)
        size = (photo.shape[0], photo.shape[1])
        return (
            Prepared(photo, size, self.backend.info.size)
            if self.tile
            else Prepared(self.backend.fit(photo), size)
        )

    def infer(
        self, batch: Sequence[Prepared], restore: bool = False, stages: bool = False
    ) -> list[Prediction]:
        """Without `restore`, the last restoration is skipped, and run only if `restored` is read."""
        predictions = []
        for _, alike in groupby(batch, key=lambda item: (item.pixels.shape, item.tile)):
            items = list(alike)
            for item, maps in zip(items, self._run(items, restore and self.restores, stages)):
                later = partial(self._restore, item) if self.restores and not restore else None
                corners = self.backend.info.align_corners
                predictions.append(Prediction(maps, item.size, self.threshold, self.min_area, corners, later))
        return predictions

    def _restore(self, item: Prepared) -> Maps:
        return self._run([item], restore=True, stages=False)[0]

    def _run(self, items: list[Prepared], restore: bool, stages: bool) -> list[Maps]:
        def run(images: np.ndarray) -> Maps:
            return check_finite(self.backend.run(images, restore, stages))

        if tile := items[0].tile:
            return [run_in_tiles(item.pixels, tile, run, self.batch_size) for item in items]
        maps = run(np.stack([item.pixels for item in items]))
        return [maps.image(index) for index in range(len(items))]


def in_batches(items: Iterator[Item], size: int) -> Iterator[list[Item]]:
    return iter(lambda: list(islice(items, size)), [])
