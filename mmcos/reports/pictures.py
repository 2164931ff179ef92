"""A comparison's pictures: the figure of all methods side by side, and each method's worst cases."""

import io
import unicodedata
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from mmcos.errors import MmcosError, name_some
from mmcos.imaging.reading import read_image
from mmcos.imaging.resizing import shrink
from mmcos.imaging.sheets import Tile, draw_sheet
from mmcos.parallel import parallel_map
from mmcos.scoring import MEASURES, Comparison, Sample, SetResult
from mmcos.scoring.levels import count_levels, stretch_levels

# A dataset, and the name of one of its images.
ImageKey = tuple[str, str]

_CASE_SIDE, _FIGURE_SIDE, _DPI = 256, 450, 300
# Taken from white in proportion to the error, leaving orange and blue.
_FALSE_ALARM_INK = 255 - np.array([213, 94, 0])
_MISS_INK = 255 - np.array([0, 114, 178])


class Case(NamedTuple):
    name: str
    score: float
    picture: bytes  # a JPEG file


def find_images(names: Sequence[str], available: Sequence[ImageKey]) -> list[ImageKey]:
    """The images that a user names as NAME or DATASET/NAME, with or without an extension."""
    chosen = []
    for name in names:
        name = unicodedata.normalize('NFC', name)
        for spelling in (name, name.rpartition('.')[0]):
            if found := [key for key in available if spelling in (key[1], '/'.join(key))]:
                break
        else:
            raise MmcosError(f'No test image is called {name}. Names look like {"/".join(available[0])}.')
        if len(found) > 1:
            raise MmcosError(f'{name} could be {name_some(map("/".join, found))}; give it as DATASET/NAME.')
        chosen += found
    return chosen


def most_different(results: Comparison, measure: str, count: int) -> list[ImageKey]:
    """The images with the widest gap between methods' mean scores. Among equal gaps, the worst come first."""
    ranked = []
    for dataset, methods in results.items():
        scores = np.array([result.by_image(measure) for result in methods.values()])
        samples = next(iter(methods.values())).runs[0].samples
        ranked += [
            (-np.ptp(column), MEASURES[measure].sign * column.mean(), (dataset, sample.name))
            for column, sample in zip(scores.T, samples)
        ]
    return [key for _, _, key in sorted(ranked)[:count]]


def draw_rows(rows: Mapping[ImageKey, Mapping[str, Sample]], formats: Sequence[str]) -> dict[str, bytes]:
    """The figure as a file of each format. A row holds each method's sample of one image."""
    from matplotlib.image import imsave  # Pillow's PDF would be lossy

    grid = []
    for key, samples in rows.items():
        photo, *others = _pictures(list(samples.values()), _FIGURE_SIDE)
        grid.append([Tile(photo, ['/'.join(key)]), *map(Tile, others)])
    sheet = draw_sheet(grid, _FIGURE_SIDE, ['Photo', 'Truth', *next(iter(rows.values()))])
    files = {suffix: io.BytesIO() for suffix in formats}
    for suffix, file in files.items():
        imsave(file, sheet, format=suffix, dpi=_DPI)
    return {suffix: file.getvalue() for suffix, file in files.items()}


def worst_cases(result: SetResult, measure: str, count: int, workers: int | None = None) -> list[Case]:
    """The worst first."""
    scores = result.values[measure]
    order = np.argsort(MEASURES[measure].sign * scores, kind='stable')[:count]
    pictures = parallel_map(_draw_case, [result.samples[index] for index in order], workers)
    return [Case(result.samples[i].name, float(scores[i]), picture) for picture, i in zip(pictures, order)]


def _draw_case(sample: Sample) -> bytes:
    mask = sample.read_mask()
    prediction = sample.read_map(mask.shape)
    stretched = stretch_levels(count_levels(prediction)).astype(np.float32)[prediction]
    false_alarms, misses = shrink(stretched * ~mask, _CASE_SIDE), shrink((1 - stretched) * mask, _CASE_SIDE)
    error = 255 - false_alarms[..., None] * _FALSE_ALARM_INK - misses[..., None] * _MISS_INK
    pictures = [*_pictures([sample], _CASE_SIDE), error.round().clip(0, 255).astype(np.uint8)]
    sheet = draw_sheet([list(map(Tile, pictures))], _CASE_SIDE, ['Photo', 'Truth', 'Prediction', 'Error'])
    Image.fromarray(sheet).save(file := io.BytesIO(), 'JPEG', quality=85)
    return file.getvalue()


def _pictures(samples: Sequence[Sample], side: int) -> list[np.ndarray]:
    """Of one image: its photo, its truth, and each sample's map."""
    photo, mask = samples[0].photo, samples[0].read_mask()
    assert photo is not None
    maps = [shrink(sample.read_map(mask.shape), side) for sample in samples]
    return [shrink(read_image(photo), side), shrink(mask * np.uint8(255), side), *maps]
