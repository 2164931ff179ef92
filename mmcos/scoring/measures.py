"""The table of measures, and scoring one prediction against one mask."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from mmcos.scoring.detection import count_objects
from mmcos.scoring.levels import GREYS, HALF, Confusion, adaptive_level, stretch_levels
from mmcos.scoring.structure import s_measure, split_at_centroid
from mmcos.scoring.weighted import weighted_f

CURVES = ('precision', 'recall', 'f', 'e')
# The thresholds of a tally: the 256 of the curves, then twice the mean, then probability 0.5.
_SWEEP, _ADAPTIVE, _AT_HALF = slice(256), 256, 257


class _Tally:
    """What the measures of a uint8 prediction and a uint8 0/1 mask have in common."""

    def __init__(self, prediction: np.ndarray, mask: np.ndarray) -> None:
        self.prediction, self.mask = prediction, mask
        self.quadrants = split_at_centroid(prediction, mask)
        everywhere = np.sum([quadrant.everywhere for quadrant in self.quadrants], axis=0)
        self.on_object = np.sum([quadrant.on_object for quadrant in self.quadrants], axis=0)
        self.off_object = everywhere - self.on_object
        self.values = stretch_levels(everywhere)
        levels = np.append(
            np.searchsorted((self.values * 255).astype(np.uint8), GREYS),
            (adaptive_level(prediction, self.values, everywhere), HALF),
        )
        self.counts = counts = Confusion.at_levels(levels, self.on_object, self.off_object)
        self.f, self.e, self.dice, self.iou = (
            counts.f_measure(),
            counts.e_measure(),
            counts.dice(),
            counts.iou(),
        )

    def s_measure(self) -> float:
        return s_measure(self.quadrants, self.values, self.mask.shape)

    def weighted_f(self) -> float:
        return weighted_f(self.prediction, self.mask, self.values, self.off_object)

    def mae(self) -> float:
        return (self.on_object @ (1 - self.values) + self.off_object @ self.values) / self.mask.size


class Measure(NamedTuple):
    text: str
    latex: str
    of_image: Callable[[_Tally], float] | None = None  # None where it takes a whole set, or a restored image
    sign: int = 1  # -1 where lower is better
    column: int = 0  # its place in a short table, which leaves out those that have none
    peak_of: str = ''  # over a set, it is the peak of this mean curve, and not the mean of each image's peak
    restoration: bool = False

    @property
    def heading(self) -> str:
        return f'{self.text} {"↑" if self.sign > 0 else "↓"}'


MEASURES = {
    's_measure': Measure('S', r'$S_\alpha$', _Tally.s_measure, column=1),
    'weighted_f': Measure('weighted F', r'$F_\beta^w$', _Tally.weighted_f, column=2),
    'mae': Measure('MAE', '$M$', _Tally.mae, sign=-1, column=4),
    'f_adaptive': Measure('adaptive F', r'$F_\beta^{\mathrm{adp}}$', lambda t: t.f[_ADAPTIVE]),
    'f_mean': Measure('mean F', r'$F_\beta^{\mathrm{mean}}$', lambda t: t.f[_SWEEP].mean()),
    'f_max': Measure('max F', r'$F_\beta^{\max}$', lambda t: t.f[_SWEEP].max(), peak_of='f'),
    'e_adaptive': Measure('adaptive E', r'$E_\phi^{\mathrm{adp}}$', lambda t: t.e[_ADAPTIVE]),
    'e_mean': Measure('mean E', r'$E_\phi^{\mathrm{mean}}$', lambda t: t.e[_SWEEP].mean(), column=3),
    'e_max': Measure('max E', r'$E_\phi^{\max}$', lambda t: t.e[_SWEEP].max(), peak_of='e'),
    'dice_mean': Measure('mDice', 'mDice', lambda t: t.dice[_SWEEP].mean(), column=6),
    'iou_mean': Measure('mIoU', 'mIoU', lambda t: t.iou[_SWEEP].mean()),
    'dice': Measure('Dice', 'Dice', lambda t: t.dice[_AT_HALF], column=5),
    'iou': Measure('IoU', 'IoU', lambda t: t.iou[_AT_HALF]),
    'ber': Measure('BER', 'BER', lambda t: t.counts.balanced_error()[_AT_HALF], sign=-1),
    'false_alarm_rate': Measure('false alarms', 'FAR', sign=-1, column=8),
    'false_alarm_area': Measure('false-alarm area', 'FA area', sign=-1),
    'auroc': Measure('AUROC', 'AUROC', column=9),
    'objects_found': Measure('objects found', 'Found', column=10),
    'found_rate': Measure('images found', 'Images found', column=7),
    'psnr': Measure('PSNR', 'PSNR', column=11, restoration=True),
    'ssim': Measure('SSIM', 'SSIM', column=12, restoration=True),
    'input_psnr': Measure("input's PSNR", 'Input PSNR', restoration=True),
}
IMAGE_MEASURES = tuple(key for key, measure in MEASURES.items() if measure.of_image)
MAIN_MEASURES = tuple(key for _, key in sorted((m.column, key) for key, m in MEASURES.items() if m.column))


@dataclass(frozen=True)
class ImageScore:
    values: dict[str, float]  # By the names in IMAGE_MEASURES.
    curves: np.ndarray  # A row for each of CURVES, over the thresholds 0 to 255.
    object_share: float  # Of the image's pixels.
    predicted_share: float  # Of the image's pixels, those that raise an alarm.
    score: float  # How sure the model is that the image holds an object.
    objects: int  # The mask's separate parts,
    objects_found: int  # and those that the alarms find.

    @property
    def empty(self) -> bool:
        return self.object_share == 0


def score_image(
    prediction: np.ndarray, mask: np.ndarray, score: float | None = None, marked: np.ndarray | None = None
) -> ImageScore:
    """Score a raw uint8 (H, W) prediction against a bool (H, W) mask, at the mask's size.

    `score` is the image-level score at full precision. It defaults to the map's peak, which saturates.
    `marked` is bool, and holds the pixels that raise an alarm. It defaults to those at probability 0.5.
    """
    if (prediction.dtype, prediction.ndim, mask.dtype, mask.ndim) != (np.uint8, 2, bool, 2):
        raise ValueError(
            f'expected a 2-D uint8 prediction and a 2-D bool mask, not {prediction.dtype} '
            f'{prediction.shape} and {mask.dtype} {mask.shape}'
        )
    score = int(prediction.max()) / 255 if score is None else float(score)
    prediction = resize_to(np.ascontiguousarray(prediction), mask.shape)
    # Not a view: Pillow's bool arrays hold 255 for true.
    tally = _Tally(prediction, mask.astype(np.uint8, order='C'))
    counts = tally.counts
    alarms = alarms_of(prediction, marked, mask.shape)
    objects, objects_found = count_objects(alarms, tally.mask)
    return ImageScore(
        values={key: float(measure.of_image(tally)) for key, measure in MEASURES.items() if measure.of_image},
        curves=np.array([curve[_SWEEP] for curve in (counts.precision(), counts.recall(), tally.f, tally.e)]),
        object_share=counts.area / mask.size,
        predicted_share=cv2.countNonZero(alarms) / mask.size,
        score=score,
        objects=objects,
        objects_found=objects_found,
    )


def alarms_of(prediction: np.ndarray, marked: np.ndarray | None, shape: tuple[int, ...]) -> np.ndarray:
    """uint8 0/1, of this shape."""
    if marked is None:
        return (resize_to(prediction, shape) >= HALF).view(np.uint8)
    return resize_to(marked.astype(np.uint8, order='C'), shape, cv2.INTER_NEAREST_EXACT)


def resize_to(
    prediction: np.ndarray, shape: tuple[int, ...], interpolation: int = cv2.INTER_LINEAR
) -> np.ndarray:
    if prediction.shape == shape:
        return prediction
    return cv2.resize(prediction, (shape[1], shape[0]), interpolation=interpolation)
