"""A set's scores, accumulated in constant memory."""

import numpy as np

from mmcos.scoring.measures import CURVES, MEASURES, PEAKS, ImageScore

PROTOCOL = (
    "8-bit predictions at the mask's size, min-max stretched per image; dice, iou, ber and false alarms "
    'at probability 0.5, unstretched; mean and max over 256 thresholds; means leave out empty masks'
)


class ScoreTotals:
    """Means over the images that have an object, and false alarms over those that have none."""

    def __init__(self) -> None:
        self.images = 0
        self.empty_images = 0
        self._values = dict.fromkeys(MEASURES, 0.0)
        self._curves = np.zeros((len(CURVES), 256))
        self._alarms = 0
        self._alarm_area = 0.0

    def add(self, score: ImageScore) -> None:
        self.images += 1
        if score.empty:
            self.empty_images += 1
            self._alarms += score.predicted_share > 0
            self._alarm_area += score.predicted_share
            return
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
            summary.update({name: float(curves[curve].max()) for name, curve in PEAKS.items()})
        summary.update(images=self.images, empty_images=self.empty_images)
        if self.empty_images:
            summary['false_alarm_rate'] = self._alarms / self.empty_images
            summary['false_alarm_area'] = self._alarm_area / self.empty_images
        return summary
