"""Scores and thresholds, and the decision that a model's file carries.

A threshold below 1 is a probability. From 10 it counts points out of 100, which stay readable where probabilities
crowd against 1. Scores come in their threshold's unit, so the two can always be compared.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import TypedDict

import numpy as np

from mmcos.errors import MmcosError
from mmcos.scoring.detection import Calibration, calibrate, empty_images_needed

EVEN = 50.0  # the points of probability 0.5
LOWEST = 10.0  # threshold in points. Below it every pixel counts, and whoever gives 1 means the opposite
FALSE_ALARMS = 0.05
_LOGIT_AT_75 = 5


class StoredDecision(TypedDict, total=False):
    """`meta['mmcos']['decision']`, and `decision` in an ONNX file. What is absent is as the config has it."""

    threshold: float
    min_area: int
    tile: bool
    second_look: bool
    calibration: dict[str, float]  # what the threshold was chosen on, and gave there
    chosen_on: list[str]  # the fingerprints of the photos that `calibrate` chose it on


def in_points(threshold: float) -> bool:
    return threshold >= 1


def points(logit: float) -> float:
    """From 1 to 99.9. Rounded up to one decimal, so that it is above a threshold exactly when its logit is."""
    share = math.copysign(1 - _LOGIT_AT_75 / (abs(logit) + _LOGIT_AT_75), logit)
    return min(max(math.ceil(500 + 500 * share) / 10, 1.0), 99.9)


def sigmoid(logit: float) -> float:
    """In double precision, which keeps scores apart long after float32 has rounded them all to 1."""
    return 1 / (1 + math.exp(min(-logit, 700)))


def score_of(logit: float, threshold: float) -> float:
    return points(logit) if in_points(threshold) else sigmoid(logit)


@lru_cache(64)
def cutoff(threshold: float) -> np.float32:
    """The highest logit whose score is not above the threshold."""
    low, high = np.float32(-1e4), np.float32(1e4)
    while low < (middle := np.float32((float(low) + float(high)) / 2)) < high:
        low, high = (low, middle) if score_of(float(middle), threshold) > threshold else (middle, high)
    return low


def as_points(threshold: float) -> float:
    return max(points(float(cutoff(threshold))), LOWEST)


def check_decision(threshold: float, min_area: int, outline: float | None = None) -> None:
    if not (0 < threshold < 1 or LOWEST <= threshold < 100):
        raise MmcosError(
            f'The threshold is a score out of 100, from {LOWEST:g} to 99.9, or a probability below 1, '
            f'not {threshold:g}.'
        )
    if outline is not None and not 0 < outline < 1:
        raise MmcosError(f'The outline is a probability above 0 and below 1, such as 0.5, not {outline}.')
    if min_area < 0:
        raise MmcosError(f'The least area is a number of pixels, not {min_area}.')


def calibrated(found: Calibration, false_alarms: float) -> StoredDecision:
    facts = dict(
        aim=false_alarms,
        empty_images=found.false_alarms.images,
        false_alarms=found.false_alarms.raised,
        object_images=found.detections.images,
        found=found.detections.raised,
    )
    return StoredDecision(threshold=found.threshold, calibration=facts)


def decision_of_training(scores: Sequence[float], has_object: Sequence[bool], own: float) -> StoredDecision:
    """From validation's scores in points. It never goes below the config's `own`, which would widen the masks."""
    lowest = as_points(own)
    raised = [max(score, lowest) for score in scores]
    with suppress(MmcosError):  # too few empty images, which `describe_decision` says
        return calibrated(calibrate(raised, has_object, FALSE_ALARMS), FALSE_ALARMS)
    return StoredDecision(threshold=lowest)


def describe_decision(decision: StoredDecision) -> str:
    if not (facts := decision.get('calibration')):
        return (
            f'Its threshold is {decision.get("threshold", EVEN):g}. Its verdicts are not calibrated, '
            'so it may mark photos that hold nothing. That takes '
            f'{empty_images_needed(FALSE_ALARMS)} empty photos, in validation or in a folder for '
            '`mmcos calibrate MODEL DIR --save FILE`.'
        )
    found = f', and {facts["found"]:,} of {facts["object_images"]:,} with an object'
    return (
        f'Its threshold is {decision["threshold"]:g} out of 100, calibrated for {100 * facts["aim"]:g}% false alarms. '
        f'Of the photos that chose it, it marks {facts["false_alarms"]:,} of {facts["empty_images"]:,} empty ones'
        f'{found if facts["object_images"] else ""}.'
    )
