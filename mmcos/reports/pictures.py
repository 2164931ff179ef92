"""A report's pictures: the figure of all methods side by side, and a run's worst mistakes."""

import io
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from mmcos.errors import MmcosError, name_some
from mmcos.imaging.reading import read_image
from mmcos.imaging.resizing import resize_photo, shrink
from mmcos.imaging.sheets import Tile, draw_sheet, to_jpeg
from mmcos.parallel import parallel_map
from mmcos.scoring import MEASURES, Comparison, Judged, Sample, SetResult, Worst
from mmcos.scoring.measures import alarms_of
from mmcos.scoring.mistakes import Outcome

# A dataset, and the name of one of its images.
ImageKey = tuple[str, str]

_CASE_SIDE, _FIGURE_SIDE, _DPI = 256, 450, 300
_FALSE_ALARM, _MISS = (213, 94, 0), (0, 114, 178)


class Case(NamedTuple):
    name: str
    scores: str
    picture: bytes  # a JPEG file


class Cases(NamedTuple):
    title: str
    cases: list[Case]  # the worst first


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


def case_pictures(
    photo: np.ndarray, truth: np.ndarray, prediction: np.ndarray, marked: np.ndarray | None = None
) -> list[np.ndarray]:
    """Small copies, in the truth's proportions, to draw a case from. The maps are as for `score_image`."""
    alarms = alarms_of(prediction, marked, truth.shape).view(bool)
    masks = [shrink(mask * np.uint8(255), _CASE_SIDE) for mask in (truth, alarms & ~truth, truth & ~alarms)]
    photo, prediction = (resize_photo(picture, masks[0].shape) for picture in (photo, prediction))
    return [photo.clip(0, 255).astype(np.uint8), prediction, *masks]  # a pipeline may give floats


def saved_cases(
    result: SetResult, samples: Sequence[Sample], measure: str, count: int, workers: int | None = None
) -> list[Cases]:
    """The worst mistakes of a run of saved maps."""
    worst, by_name = Worst(measure, count), {sample.name: sample for sample in samples}
    for image in result.images:
        worst.offer(replace(image))

    def read(image: Judged) -> None:
        sample = by_name[image.name]
        assert sample.photo is not None
        photo, truth = read_image(sample.photo, (_CASE_SIDE, _CASE_SIDE)), sample.read_mask()
        image.pictures = case_pictures(photo, truth, sample.read_map(truth.shape))

    list(parallel_map(read, [image for kept in worst.kept.values() for image in kept], workers))
    return draw_cases(worst, result.images)


def draw_cases(worst: Worst, images: Sequence[Judged]) -> list[Cases]:
    """Each kind of mistake that has pictures. `images` are all of the run's."""
    outcomes, measure = Counter(image.outcome for image in images), MEASURES[worst.measure].text
    objects, empty = outcomes['found'] + outcomes['missed'], outcomes['false alarm'] + outcomes['empty']
    titles: dict[Outcome, str] = {
        'found': f'Masks that lose the most {measure}' if worst.before else f'Worst masks, by {measure}',
        'missed': f'Misses: nothing is marked on {outcomes["missed"]:,} of {objects:,} images with an object',
        'false alarm': f'False alarms: on {outcomes["false alarm"]:,} of {empty:,} empty images',
    }

    def scores(image: Judged) -> str:
        sureness = f'score {image.confidence:.{1 if image.confidence > 1 else 4}f}'
        return (
            sureness
            if image.score.empty
            else f'{measure} = {image.score.values[worst.measure]:.3f}, {sureness}'
        )

    def case(image: Judged) -> Case:
        before = f'; when clean, {scores(worst.before[image.name])}' if image.name in worst.before else ''
        return Case(image.name, scores(image) + before, _draw_case(image))

    return [
        Cases(title, list(map(case, worst.kept[kind]))) for kind, title in titles.items() if worst.kept[kind]
    ]


def _draw_case(image: Judged) -> bytes:
    assert image.pictures is not None
    photo, prediction, truth, *errors = image.pictures
    error = cv2.cvtColor(cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY) // 2 + 128, cv2.COLOR_GRAY2RGB)
    for wrong, colour in zip(errors, (_FALSE_ALARM, _MISS)):
        # A speck that decides a verdict must be seen.
        where = (wrong if image.outcome == 'found' else cv2.dilate(wrong, np.ones((3, 3), np.uint8))) > 0
        error[where] = 0.25 * error[where] + 0.75 * np.array(colour)
    tiles = [Tile(picture) for picture in (photo, truth, prediction, error)]
    return to_jpeg(draw_sheet([tiles], _CASE_SIDE, ['Image', 'Truth', 'Prediction', 'Error']))


def _pictures(samples: Sequence[Sample], side: int) -> list[np.ndarray]:
    """Of one image: its photo, its truth, and each sample's map."""
    photo, mask = samples[0].photo, samples[0].read_mask()
    assert photo is not None
    maps = [shrink(sample.read_map(mask.shape), side) for sample in samples]
    return [shrink(read_image(photo), side), shrink(mask * np.uint8(255), side), *maps]
