"""Every measure of one prediction against one mask."""

from dataclasses import dataclass

import cv2
import numpy as np

from mmcos.scoring.levels import GREYS, stretch_levels
from mmcos.scoring.objects import count_objects
from mmcos.scoring.structure import s_measure, split_at_centroid
from mmcos.scoring.thresholded import Confusion
from mmcos.scoring.weighted import weighted_f

MEASURES = (
    's_measure',
    'weighted_f',
    'mae',
    'f_adaptive',
    'f_mean',
    'f_max',
    'e_adaptive',
    'e_mean',
    'e_max',
    'dice_mean',
    'iou_mean',
    'dice',
    'iou',
    'ber',
)
IMAGE_MEASURES = MEASURES
CURVES = ('precision', 'recall', 'f', 'e')
# Over a set, these are the peak of a mean curve, and not the mean of each image's peak.
PEAKS = {'f_max': 'f', 'e_max': 'e'}
HALF = 128  # The first level at or above probability 0.5.


@dataclass(frozen=True)
class ImageScore:
    values: dict[str, float]  # By the names in MEASURES.
    curves: np.ndarray  # A row for each of CURVES, over the thresholds 0 to 255.
    object_share: float  # Of the image's pixels.
    predicted_share: float  # Of the image's pixels, at probability 0.5, unstretched.
    score: float  # How sure the model is that the image holds an object.
    objects: int  # The mask's separate parts,
    objects_found: int  # and those that the prediction finds at probability 0.5.

    @property
    def empty(self) -> bool:
        return self.object_share == 0


def score_image(prediction: np.ndarray, mask: np.ndarray, score: float | None = None) -> ImageScore:
    """Score a raw uint8 (H, W) prediction against a bool (H, W) mask, at the mask's size.

    `score` is the image-level score at full precision. It defaults to the map's peak, which saturates.
    """
    if (prediction.dtype, prediction.ndim, mask.dtype, mask.ndim) != (np.uint8, 2, bool, 2):
        raise ValueError(
            f'expected a 2-D uint8 prediction and a 2-D bool mask, not {prediction.dtype} '
            f'{prediction.shape} and {mask.dtype} {mask.shape}'
        )
    score = int(prediction.max()) / 255 if score is None else float(score)
    prediction = resize_to(np.ascontiguousarray(prediction), mask.shape)
    # Not a view: Pillow's bool arrays hold 255 for true.
    mask = mask.astype(np.uint8, order='C')
    quadrants = split_at_centroid(prediction, mask)
    everywhere = np.sum([quadrant.everywhere for quadrant in quadrants], axis=0)
    on_object = np.sum([quadrant.on_object for quadrant in quadrants], axis=0)
    off_object = everywhere - on_object
    values = stretch_levels(everywhere)

    # Each threshold is the first raw level that passes it: the 256 of the curves, then two more.
    sweep, adaptive, half = slice(256), 256, 257
    firsts = np.append(
        np.searchsorted((values * 255).astype(np.uint8), GREYS),
        (_adaptive_level(prediction, values, everywhere), HALF),
    )
    counts = Confusion(
        _from_level(on_object)[firsts], _from_level(off_object)[firsts], int(on_object.sum()), mask.size
    )
    f, e, dice, iou = counts.f_measure(), counts.e_measure(), counts.dice(), counts.iou()
    scores = {
        's_measure': s_measure(quadrants, values, mask.shape),
        'weighted_f': weighted_f(prediction, mask, values, off_object),
        'mae': (on_object @ (1 - values) + off_object @ values) / mask.size,
        'f_adaptive': f[adaptive],
        'f_mean': f[sweep].mean(),
        'f_max': f[sweep].max(),
        'e_adaptive': e[adaptive],
        'e_mean': e[sweep].mean(),
        'e_max': e[sweep].max(),
        'dice_mean': dice[sweep].mean(),
        'iou_mean': iou[sweep].mean(),
        'dice': dice[half],
        'iou': iou[half],
        'ber': counts.balanced_error()[half],
    }
    objects, objects_found = count_objects(prediction, mask, HALF)
    return ImageScore(
        values={name: float(value) for name, value in scores.items()},
        curves=np.array([curve[sweep] for curve in (counts.precision(), counts.recall(), f, e)]),
        object_share=counts.area / mask.size,
        predicted_share=int(everywhere[HALF:].sum()) / mask.size,
        score=score,
        objects=objects,
        objects_found=objects_found,
    )


def resize_to(prediction: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    if prediction.shape == shape:
        return prediction
    return cv2.resize(prediction, (shape[1], shape[0]), interpolation=cv2.INTER_LINEAR)


def _from_level(counts: np.ndarray) -> np.ndarray:
    """The number of pixels at or above each level from 0 to 256."""
    return np.append(counts[::-1].cumsum()[::-1], 0)


def _adaptive_level(prediction: np.ndarray, values: np.ndarray, counts: np.ndarray) -> int:
    """The first level at or above twice the mean."""
    threshold = 2 * float(counts @ values) / prediction.size
    if threshold and np.abs(values[counts > 0] - threshold).min() < 1e-12:
        # A tie is settled by rounding, so sum pixel by pixel, as the toolboxes do.
        threshold = 2 * values[prediction].mean()
    return int(np.searchsorted(values, min(threshold, 1)))
