"""The one way from images to predictions, for every command and for Python."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import chain, groupby, islice
from os import PathLike
from pathlib import Path
from typing import NamedTuple, TypeVar, cast, overload

import numpy as np
from PIL import Image

from mmcos.errors import MmcosError
from mmcos.imaging.reading import find_bits, read_image, to_rgb
from mmcos.imaging.resizing import resize_photo
from mmcos.inference.backend import Backend, Maps, Size, check_finite
from mmcos.inference.decision import check_decision
from mmcos.inference.prediction import Prediction, to_bytes
from mmcos.inference.restoring import at_full_size
from mmcos.inference.second_look import blend, choose_crop, crop, detail_of
from mmcos.inference.tiles import run_in_tiles
from mmcos.inference.tracks import FrameResult
from mmcos.log import logger
from mmcos.parallel import run_ahead, thread_count

ImageLike = str | PathLike | Image.Image | np.ndarray
Item = TypeVar('Item')


class Prepared(NamedTuple):
    pixels: np.ndarray  # uint8 RGB, at the network's scale
    size: Size  # of the original
    tile: Size | None = None
    detail: np.ndarray | None = None  # the photo, for a second look
    # For restoring it. A file is read again, since many results may be kept.
    photo: Callable[[], np.ndarray] | None = None


class Predictor:
    """A trained model. See `mmcos.load`."""

    def __init__(
        self,
        backend: Backend,
        threshold: float | None = None,
        min_area: int | None = None,
        tile: bool | None = None,
        outline: float | None = None,
        second_look: bool | None = None,
    ) -> None:
        info, own = backend.info, backend.info.decision
        self.backend, self.batch_size, self.restores = backend, backend.batch_size, info.restores
        self.threshold = own.get('threshold', info.threshold) if threshold is None else threshold
        self.min_area = own.get('min_area', 0) if min_area is None else min_area
        self.tile = own.get('tile', info.tiled) if tile is None else tile
        self.outline = outline
        if second_look and self.tile:
            raise MmcosError("Tiles already keep the photo's own scale, so a second look needs --no-tile.")
        self.second_look = (
            own.get('second_look', False) and not self.tile if second_look is None else second_look
        )
        check_decision(self.threshold, self.min_area, outline)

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
            item = self.prepare(images)
            if item.photo:  # one photo can be kept, and then outlives its file
                item = item._replace(photo=item.photo().view)
            return self.infer([item])[0]
        if hasattr(images, 'shape') or isinstance(images, bytes) or not isinstance(images, Iterable):
            raise MmcosError(
                f'Expected a path, a PIL image, an RGB array or a list, not {type(images).__name__}.'
            )
        rest = iter(images)
        known = list(islice(rest, 1))
        if isinstance(images, Collection) or any(isinstance(one, str | PathLike) for one in known):
            known += rest  # but a stream of pixels may not fit in memory
        bits = self.bits_for(Path(one) for one in known if isinstance(one, str | PathLike))
        batches = in_batches((self.prepare(one, bits) for one in chain(known, rest)), self.photos_at_once)
        return [prediction for batch in batches for prediction in self.infer(batch)]

    def stream(self, video: str | PathLike, every: float | None = None) -> Iterator[FrameResult]:
        """Each frame of a video or page of a stack, in order, with its objects linked into tracks."""
        from mmcos.inference.frames import stream

        return stream(self, Path(video), every)

    def bits_for(self, files: Iterable[Path] = (), found: int | None = None) -> int | None:
        """The one depth at which to read the 16-bit photos among these: the model's, as in its tests, or else theirs.

        `found` is theirs, where that is already known.
        """
        return self.backend.info.bits or found or find_bits(files)

    def each(self, files: Collection[Path], bits: int | None = None) -> Iterator[Prediction]:
        """For any number of files, which threads read while the network runs."""
        with ThreadPoolExecutor(thread_count()) as pool:
            read = run_ahead(
                pool, partial(self.prepare, bits=bits or self.bits_for(files)), files, self.photos_at_once
            )
            for batch in in_batches((work.result() for _, work in read), self.photos_at_once):
                yield from self.infer(batch)

    def prepare(self, image: ImageLike, bits: int | None = None) -> Prepared:
        """Read and resize one image. Threads may call this side by side. `bits` defaults to the model's."""
        info, bits = self.backend.info, bits or self.backend.info.bits
        read = partial(read_image, Path(image), bits=bits) if isinstance(image, str | PathLike) else None
        photo = read() if read else to_rgb(cast(Image.Image | np.ndarray, image), bits)
        size = (photo.shape[0], photo.shape[1])
        if self.tile:
            return Prepared(photo, size, info.size)
        pixels = self.backend.fit(photo)
        detail = detail_of(photo, pixels.shape[:2]) if self.second_look else None
        return Prepared(pixels, size, None, detail, (read or photo.copy().view) if self.restores else None)

    def infer(
        self, batch: Sequence[Prepared], restore: bool = False, stages: bool = False
    ) -> list[Prediction]:
        """Without `restore`, the last restoration is skipped, and run only if `restored` is read."""
        passes = self._run(batch, restore and self.restores, stages)
        return [
            Prediction(
                maps,
                item.size,
                self.threshold,
                self.min_area,
                self.outline,
                self.backend.info.align_corners,
                partial(self._restore, item._replace(detail=None), maps.restored) if self.restores else None,
            )
            for item, maps in zip(batch, self._looked_again(batch, passes))
        ]

    def _restore(self, item: Prepared, small: np.ndarray | None) -> np.ndarray:
        small = self._run([item], restore=True)[0].restored if small is None else small
        restored = to_bytes(cast(np.ndarray, small))
        if item.photo is None:
            return restored
        with suppress(MmcosError, OSError):
            if np.array_equal(self.backend.fit(photo := item.photo()), item.pixels):
                return at_full_size(photo, item.pixels, restored)
        logger.warning(
            'A photo has moved or changed since the model saw it, so it is restored without its detail.'
        )
        return resize_photo(restored, item.size)

    def _looked_again(self, batch: Sequence[Prepared], passes: list[Maps]) -> list[Maps]:
        looks = [
            (index, item.detail, box)
            for index, (item, maps) in enumerate(zip(batch, passes))
            if item.detail is not None
            and (box := choose_crop(maps.logits[..., 0], item.detail.shape[:2])) is not None
        ]
        crops = [
            batch[index]._replace(pixels=resize_photo(crop(detail, box), batch[index].pixels.shape[:2]))
            for index, detail, box in looks
        ]
        corners = self.backend.info.align_corners
        for (index, detail, box), second in zip(looks, self._run(crops)):
            first = passes[index]
            logits = blend(first.logits[..., 0], second.logits[..., 0], box, detail.shape[:2], corners)
            passes[index] = first._replace(logits=logits[..., None])
        return passes

    def _run(self, batch: Sequence[Prepared], restore: bool = False, stages: bool = False) -> list[Maps]:
        def run(images: np.ndarray) -> Maps:
            return check_finite(self.backend.run(images, restore, stages))

        results = []
        for (_, tile), alike in groupby(batch, key=lambda item: (item.pixels.shape, item.tile)):
            photos = [item.pixels for item in alike]
            if tile:
                results += [run_in_tiles(photo, tile, run, self.batch_size) for photo in photos]
            else:
                results += map(run(np.stack(photos)).image, range(len(photos)))
        return results


def in_batches(items: Iterator[Item], size: int) -> Iterator[list[Item]]:
    return iter(lambda: list(islice(items, size)), [])
