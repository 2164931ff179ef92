"""Outlines with few enough points to be edited by hand, for labelme and for CVAT."""

import json
import os
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw

from mmcos.files import atomic_path
from mmcos.folders.annotations.shapes import fill_centres
from mmcos.folders.provenance import MODEL_LABELLED
from mmcos.inference.objects import FoundObject
from mmcos.inference.prediction import Prediction

# As the IoU of a polygon with its object. Between the two, it has at most so many points.
_FAIR, _CLOSE, _POINTS = 0.9, 0.985, 99
_FINER = 0.8


def editable_outline(found: FoundObject, traced: bool = False) -> np.ndarray:
    """One polygon of Nx2 points. A hole is joined to it by a cut of no width.

    Args:
        traced: its points are pixels of the object, as in labelme, and not places on its edge, as in COCO.
    """
    # Contours run through pixels, which at twice the size lie next to the corners.
    scale = 1 if traced else 2
    pixels = found.mask.repeat(scale, 0).repeat(scale, 1).astype(np.uint8)
    rings, tree = cv2.findContours(pixels, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    outer = int(tree[0, :, 3].argmin())
    rings = [(ring + scale - 1) // scale for ring in (rings[outer], *rings[:outer], *rings[outer + 1 :])]
    tolerance, fair = 2 + 0.03 * found.area**0.5, None
    while True:
        points = _joined([cv2.approxPolyDP(ring, tolerance, True)[:, 0] for ring in rings])
        if fair is not None and len(points) > _POINTS:
            return fair + found.box[:2]
        canvas = Image.new('1', found.box[2:])
        if traced:
            ImageDraw.Draw(canvas).polygon(points.ravel().tolist(), 1)
        else:
            fill_centres(points, canvas, 1)
        drawn = np.asarray(canvas)
        overlap = np.count_nonzero(drawn & found.mask) / np.count_nonzero(drawn | found.mask)
        if overlap >= _CLOSE or tolerance < 0.3:
            return points + found.box[:2]
        tolerance, fair = tolerance * _FINER, points if overlap >= _FAIR else None


def _joined(rings: list[np.ndarray]) -> np.ndarray:
    """Each hole hangs from the nearest point. Tools take no polygon of under three points."""
    path = np.resize(rings[0], (max(3, len(rings[0])), 2))
    for hole in (ring for ring in rings[1:] if len(ring) > 2):
        hook = int(np.hypot(*(path - hole[0]).T).argmin())
        path = np.concatenate([path[: hook + 1], hole, hole[:1], path[hook:]])
    return path


def write_labelme(path: Path, prediction: Prediction, photo: Path) -> None:
    """labelme shows the flag as a box to tick, and saves the description again."""
    shapes = [
        dict(label='object', points=editable_outline(one, traced=True).tolist(), shape_type='polygon')
        for one in prediction.objects
    ]
    record = dict(version='5.0.0', description=MODEL_LABELLED, flags=dict(checked=False), shapes=shapes)
    try:
        place = os.path.relpath(photo.resolve(), path.parent.resolve())
    except ValueError:  # on another drive
        place = str(photo.resolve())
    image = dict(
        imagePath=place, imageData=None, imageHeight=prediction.size[0], imageWidth=prediction.size[1]
    )
    with atomic_path(path) as partial:
        partial.write_text(json.dumps(record | image), encoding='utf-8')
