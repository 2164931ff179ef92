"""Saved maps: writing one, what its levels mean, and scoring it against its masks."""

import math
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, PngImagePlugin
from tqdm import tqdm

from mmcos.errors import MmcosError
from mmcos.files import atomic_path
from mmcos.folders import Pair, read_truth
from mmcos.imaging.decoding import decode
from mmcos.imaging.masks import read_mask
from mmcos.imaging.reading import read_image, read_map
from mmcos.log import logger, printable
from mmcos.parallel import parallel_map
from mmcos.scoring.levels import HALF, count_levels
from mmcos.scoring.measures import ImageScore, resize_to, score_image

# Grey that was saved in a lossy colour format stays well within this.
_TINT = 32
_ASPECT_TOLERANCE = 0.02
_SCORE_KEY = 'mmcos-score'


class Sample(NamedTuple):
    name: str
    prediction: Path
    masks: tuple[Path, ...]
    photo: Path | None = None
    is_labels: bool = False  # Whether every level above zero is the object.

    def files(self) -> list[Path]:
        return [path for path in (self.prediction, *self.masks, self.photo) if path]

    def read_mask(self) -> np.ndarray:
        if self.photo:
            return read_truth(Pair(self.name, self.photo, self.masks))
        return np.logical_or.reduce([read_mask(path) for path in self.masks])

    def read_map(self, mask_shape: tuple[int, ...]) -> np.ndarray:
        """The uint8 probabilities, at the mask's size."""
        prediction = read_map(self.prediction)
        _check_upright(self.prediction, prediction.shape, mask_shape)
        return resize_to((prediction > 0) * np.uint8(255) if self.is_labels else prediction, mask_shape)


def write_map(path: Path, prediction: np.ndarray, score: float) -> None:
    """Save a uint8 map as a PNG whose text keeps the image's score, which 8 bits would round to a tie."""
    text = PngImagePlugin.PngInfo()
    text.add_text(_SCORE_KEY, f'{float(score)!r} {zlib.crc32(prediction.tobytes())}')
    with atomic_path(path) as partial:
        Image.fromarray(prediction).save(
            partial, 'PNG', pnginfo=text, compress_level=1, compress_type=zlib.Z_RLE
        )


def score_samples(
    samples: Sequence[Sample], workers: int | None = None, label: str = ''
) -> Iterator[tuple[Sample, ImageScore]]:
    """Scores in the order of `samples`, with a progress bar on a terminal."""
    scores = parallel_map(_score, samples, workers)
    with tqdm(scores, printable(label), len(samples), leave=False, unit='image', disable=None) as progress:
        yield from progress


def settle_levels(folder: Path, samples: list[Sample]) -> list[Sample]:
    """Refuse maps that are no probabilities, and mark those that are labels."""
    maps = [sample.prediction for sample in samples]
    _check_grey(maps[0])
    _check_range(maps)
    if not _holds_labels(maps):
        return samples
    if not any(sample.read_mask().any() for sample in samples):
        raise MmcosError(
            f'The maps in {folder} hold only zero and one dark level, and no mask has an object, so they could be '
            'labels or faint probabilities. Score them together with images that have an object.'
        )
    logger.info(f'The maps in {folder} hold only zero and one other level, so they are read as labels.')
    return [sample._replace(is_labels=True) for sample in samples]


def _score(sample: Sample) -> tuple[Sample, ImageScore]:
    mask = sample.read_mask()
    prediction = sample.read_map(mask.shape)
    return sample, score_image(prediction, mask, _kept_score(sample.prediction, prediction))


def _kept_score(path: Path, prediction: np.ndarray) -> float | None:
    """That of `write_map`, unless the pixels have been edited since."""
    with suppress(KeyError, OSError, ValueError), Image.open(path, formats=['PNG']) as image:
        score, checksum = image.info[_SCORE_KEY].split()
        if int(checksum) == zlib.crc32(prediction.tobytes()):
            return float(score)
    return None


def _holds_labels(maps: Sequence[Path]) -> bool:
    """Whether the maps hold only zero and one dark level, as 0/1 labels do.

    The folder decides, since a single probability map of a sound image can look the same.
    """
    levels: set[int] = set()
    for path in maps:
        levels.update(np.flatnonzero(count_levels(read_map(path))).tolist())
        if len(levels - {0}) > 1 or max(levels) >= HALF:
            return False
    return len(levels) == 2


def _check_grey(path: Path) -> None:
    """Refuse a photo, an overlay or a heat map, whose brightness is no probability. Two colours are labels."""
    if np.ptp(read_image(path), axis=2).max() > _TINT and np.count_nonzero(count_levels(read_map(path))) > 2:
        raise MmcosError(f'{path} is a colour picture. Only grey maps of probabilities can be scored.')


def _check_range(maps: Sequence[Path]) -> None:
    """Refuse 16-bit maps that all stay below half, since they may count only to 1, to 255 or to 4,095."""
    if decode(maps[0]).pixels.dtype == np.uint16 and all(read_map(path).max() < HALF for path in maps):
        raise MmcosError(
            f'{maps[0]} is a 16-bit file, but no map beside it reaches half of 65,535, so the value that means '
            'probability 1 is unknown. Save the maps as 8-bit, from 0 to 255.'
        )


def _check_upright(path: Path, shape: tuple[int, ...], mask_shape: tuple[int, ...]) -> None:
    """Refuse a map that has its mask's proportions on their side. Which way it was turned is unknown."""
    aspect, wanted = (math.log(height / width) for height, width in (shape, mask_shape))
    if shape != mask_shape and (
        shape == mask_shape[::-1] or abs(aspect + wanted) < _ASPECT_TOLERANCE < abs(aspect - wanted) / 2
    ):
        raise MmcosError(
            f'{path} is {shape[1]} x {shape[0]} and its mask is {mask_shape[1]} x {mask_shape[0]}, so one of them '
            "is rotated. Save both upright. If only the photo has an EXIF rotation, give the dataset's folder, "
            'and the mask is turned with it.'
        )
