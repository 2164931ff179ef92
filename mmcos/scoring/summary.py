"""A set's scores, accumulated one image at a time."""

from collections.abc import Iterable

import numpy as np

from mmcos.scoring.detection import auroc
from mmcos.scoring.measures import CURVES, IMAGE_MEASURES, MEASURES, ImageScore

PROTOCOL = (
    "8-bit predictions at the mask's size, min-max stretched per image; dice, iou and ber at probability 0.5, "
    "unstretched; alarms and finds at 0.5 in saved maps, and at the model's own threshold in `mmcos test`; "
    'mean and max over 256 thresholds; means leave out empty masks'
)


class ScoreTotals:
    """Means over the images that have an object, and false alarms over those that have none."""

    def __init__(self, scores: Iterable[ImageScore] = ()) -> None:
        self.images = 0
        self.empty_images = 0
        self._values = dict.fromkeys(IMAGE_MEASURES, 0.0)
        self._curves = np.zeros((len(CURVES), 256))
        self._finds = 0
        self._alarms = 0
        self._alarm_area = 0.0
        self._objects = 0
        self._objects_found = 0
        self._scores: list[float] = []
        self._has_object: list[bool] = []
        for score in scores:
            self.add(score)

    def add(self, score: ImageScore) -> None:
        self.images += 1
        self._scores.append(score.score)
        self._has_object.append(not score.empty)
        if score.empty:
            self.empty_images += 1
            self._alarms += score.predicted_share > 0
            self._alarm_area += score.predicted_share
            return
        self._finds += score.predicted_share > 0
        self._objects += score.objects
        self._objects_found += score.objects_found
        self._curves += score.curves
        for name, value in score.values.items():
            self._values[name] += value

    def curves(self) -> dict[str, np.ndarray]:
        """Mean curves over the thresholds 0 to 255; none if no image has an object."""
        scored = self.images - self.empty_images
        return dict(zip(CURVES, self._curves / scored)) if scored else {}

    def summary(self) -> dict[str, float]:
        """The measures that are defined for this set. `images` counts the empty ones too."""
        summary: dict[str, float] = {}
        if curves := self.curves():
            scored = self.images - self.empty_images
            summary = {name: total / scored for name, total in self._values.items()}
            summary.update(
                {name: float(curves[m.peak_of].max()) for name, m in MEASURES.items() if m.peak_of}
            )
            summary['found_rate'] = self._finds / scored
        summary.update(images=self.images, empty_images=self.empty_images)
        if self.empty_images:
            summary['false_alarm_rate'] = self._alarms / self.empty_images
            summary['false_alarm_area'] = self._alarm_area / self.empty_images
        if 0 < self.empty_images < self.images:
            summary['auroc'] = auroc(self._scores, self._has_object)
            summary['objects_found'] = self._objects_found / self._objects
        return summary

    def counting_empty(self) -> dict[str, float]:
        """Each measure's mean over all images, for choosing a model.

        An empty image scores a measure's best value if nothing is predicted on it, and its worst otherwise.
        """
        summary, means = self.summary(), {}
        for name in IMAGE_MEASURES if self.images else ():
            ones = self._alarms if MEASURES[name].sign < 0 else self.empty_images - self._alarms
            means[name] = summary.get(name, 0) * (1 - self.empty_images / self.images) + ones / self.images
        return means
