"""The figure with a row for each image, and columns for the photo, the truth and each method."""

import textwrap
import unicodedata
from collections.abc import Mapping, Sequence

import numpy as np

from mmcos.errors import MmcosError, name_some
from mmcos.imaging.reading import read_image
from mmcos.log import printable
from mmcos.reports.cases import shrink
from mmcos.reports.plots import encode, new_figure
from mmcos.scoring.folders import Sample
from mmcos.scoring.labels import LABELS
from mmcos.scoring.results import Results

# A dataset, and the name of one of its images.
ImageKey = tuple[str, str]

_SIDE, _DPI = 512, 200
# In inches.
_CELL, _GAP, _LINE = 1.5, 0.04, 0.16
_TITLE_CHARACTERS = 18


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


def most_different(results: Results, measure: str, count: int) -> list[ImageKey]:
    """The images with the widest gap between methods' mean scores. Among equal gaps, the worst come first."""
    ranked = []
    sign = -1 if LABELS[measure].lower_is_better else 1
    for dataset, methods in results.items():
        scores = np.array([result.by_image(measure) for result in methods.values()])
        samples = next(iter(methods.values())).runs[0].samples
        ranked += [
            (-np.ptp(column), sign * column.mean(), (dataset, sample.name))
            for column, sample in zip(scores.T, samples)
        ]
    return [key for _, _, key in sorted(ranked)[:count]]


def draw_rows(rows: Mapping[ImageKey, Mapping[str, Sample]], formats: Sequence[str]) -> dict[str, bytes]:
    """The figure as a file of each format. A row holds each method's sample of one image."""
    titles = [
        textwrap.wrap(printable(title), _TITLE_CHARACTERS)
        for title in ('Photo', 'Truth', *next(iter(rows.values())))
    ]
    grid = [_pictures(list(samples.values())) for samples in rows.values()]
    heights = [_CELL * min(row[0].shape[0] / row[0].shape[1], 1.5) for row in grid]
    width = _GAP + len(titles) * (_CELL + _GAP)
    top = sum(heights) + len(grid) * (_LINE + _GAP)
    height = top + max(map(len, titles)) * _LINE + 2 * _GAP
    with new_figure(width, height) as figure:
        figure.set_layout_engine('none')
        lefts = _GAP + np.arange(len(titles)) * (_CELL + _GAP)
        for left, lines in zip(lefts, titles):
            figure.text(
                (left + _CELL / 2) / width, (top + _GAP) / height, '\n'.join(lines), ha='center', va='bottom'
            )
        for key, pictures, row_height in zip(rows, grid, heights):
            bottom = top - row_height
            for left, picture in zip(lefts, pictures):
                axes = figure.add_axes((left / width, bottom / height, _CELL / width, row_height / height))
                # A PDF then embeds the pixels as they are.
                axes.imshow(picture, cmap='gray', vmin=0, vmax=255, interpolation='none')
                axes.set_axis_off()
            caption = printable('/'.join(key))
            figure.text(_GAP / width, (bottom - _GAP) / height, caption, va='top', size=6, color='0.35')
            top = bottom - _LINE - _GAP
        return {file_format: encode(figure, file_format, _DPI) for file_format in formats}


def _pictures(samples: Sequence[Sample]) -> list[np.ndarray]:
    photo, mask = samples[0].photo, samples[0].read_mask()
    assert photo is not None
    maps = (sample.read_map(mask.shape) for sample in samples)
    return [shrink(picture, _SIDE) for picture in (read_image(photo), mask * np.uint8(255), *maps)]
