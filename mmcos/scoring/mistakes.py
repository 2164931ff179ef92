"""What became of each image, and which images are a run's worst mistakes."""

from bisect import insort
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from mmcos.scoring.measures import IMAGE_MEASURES, MEASURES, ImageScore

Outcome = Literal['found', 'missed', 'false alarm', 'empty']
_COUNTS = ('object_share', 'predicted_share', 'score', 'objects', 'objects_found')
IMAGE_COLUMNS = ('name', *IMAGE_MEASURES, *_COUNTS, 'outcome')


@dataclass
class Judged:
    """One image of one run."""

    name: str
    score: ImageScore
    confidence: float  # its score, in the unit of the threshold that judged it
    file: str = ''
    pictures: list[np.ndarray] | None = None  # while it is among the `Worst`

    @property
    def outcome(self) -> Outcome:
        """As `found_rate` and `false_alarm_rate` count it: by whether anything is marked."""
        if self.score.predicted_share > 0:
            return 'false alarm' if self.score.empty else 'found'
        return 'empty' if self.score.empty else 'missed'

    def row(self) -> list[object]:
        """For `IMAGE_COLUMNS`."""
        counts = (getattr(self.score, name) for name in _COUNTS)
        return [self.name, *self.score.values.values(), *counts, self.outcome]


class Worst:
    """The worst masks by a measure, and the misses and false alarms of which the model is surest: `count` of each.

    Args:
        before: by name, the same images under other conditions. Only what has got worse then counts.
    """

    def __init__(self, measure: str, count: int, before: Mapping[str, Judged] | None = None) -> None:
        self.measure, self.count, self.before = measure, count, before or {}
        self.kept: dict[Outcome, list[Judged]] = defaultdict(list)  # the worst first

    def offer(self, image: Judged) -> bool:
        """Whether it is kept, for now. The one that makes way loses its pictures, so memory stays bounded."""
        if image.outcome == 'empty' or (image.name in self.before and not self._is_worse(image)):
            return False
        kept = self.kept[image.outcome]
        insort(kept, image, key=self._rank)
        if len(kept) <= self.count:
            return True
        dropped = kept.pop()
        dropped.pictures = None
        return dropped is not image

    def _is_worse(self, image: Judged) -> bool:
        if image.outcome == 'found':
            return self._rank(image)[0] < 0
        return image.outcome != self.before[image.name].outcome

    def _rank(self, image: Judged) -> tuple[float, str]:
        """Names break ties, so that the order in which images come does not matter."""
        if image.outcome != 'found':
            return (-image.score.score if image.score.empty else image.score.score), image.name
        start = self.before[image.name].score.values[self.measure] if image.name in self.before else 0
        return MEASURES[self.measure].sign * (image.score.values[self.measure] - start), image.name
