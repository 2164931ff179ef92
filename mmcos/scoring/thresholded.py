"""Measures of a binary prediction, for many thresholds at once."""

from dataclasses import dataclass

import numpy as np

from mmcos.scoring.levels import EPS

BETA_SQUARED = 0.3


@dataclass(frozen=True)
class Confusion:
    """Pixel counts, with one entry per threshold. A ratio of nothing to nothing is zero."""

    hits: np.ndarray
    false_alarms: np.ndarray
    area: int
    pixels: int

    def precision(self) -> np.ndarray:
        return self.hits / np.maximum(self.hits + self.false_alarms, 1)

    def recall(self) -> np.ndarray:
        return self.hits / max(self.area, 1)

    def f_measure(self) -> np.ndarray:
        weighted_total = BETA_SQUARED * self.area + self.hits + self.false_alarms
        return (1 + BETA_SQUARED) * self.hits / np.maximum(weighted_total, EPS)

    def dice(self) -> np.ndarray:
        return 2 * self.hits / np.maximum(self.area + self.hits + self.false_alarms, 1)

    def iou(self) -> np.ndarray:
        return self.hits / np.maximum(self.area + self.false_alarms, 1)

    def balanced_error(self) -> np.ndarray:
        background = self.pixels - self.area
        return 1 - (self.recall() + (background - self.false_alarms) / max(background, 1)) / 2

    def e_measure(self) -> np.ndarray:
        """Enhanced alignment (Fan et al., IJCAI 2018). Two binary maps have only four kinds of pixel."""
        misses = self.area - self.hits
        rejections = self.pixels - self.area - self.false_alarms
        if self.area in (0, self.pixels):
            total = self.hits + rejections
        else:
            counts = np.array([[rejections, misses], [self.false_alarms, self.hits]])
            binary = np.array([[0], [1]])
            predicted = (binary - (self.hits + self.false_alarms) / self.pixels)[:, None]
            true = binary - self.area / self.pixels
            alignment = 2 * predicted * true / (predicted**2 + true**2 + EPS)
            total = (counts * (1 + alignment) ** 2).sum(axis=(0, 1)) / 4
        # The published measure divides by one less than the count, so a perfect map is just over 1.
        return total / max(self.pixels - 1, 1)
