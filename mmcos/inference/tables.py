"""The decisions of `predict --objects`, as two CSV tables and as COCO JSON."""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from mmcos.inference.backend import Size
from mmcos.inference.prediction import Prediction
from mmcos.reports.text import write_csv, write_text


class Described(NamedTuple):
    area: int
    box: tuple[int, int, int, int]
    centre: tuple[float, float]
    confidence: float
    outline: list[int]


class Decision(NamedTuple):
    """What is kept of a prediction, which is far smaller than its maps."""

    file: str
    name: str  # below the input folder, as an annotation tool knows it
    frame: int | None  # of a video, from 0
    size: Size
    score: float
    objects: list[Described]


def decide(prediction: Prediction, file: Path, name: str, frame: int | None = None) -> Decision:
    objects = [
        Described(one.area, one.box, one.centre, one.confidence, one.outline() if frame is None else [])
        for one in prediction.objects
    ]
    return Decision(str(file), name, frame, prediction.size, prediction.score, objects)


def write_tables(decisions: Sequence[Decision], images: Path, objects: Path, coco: Path) -> None:
    rows = ([d.file, d.frame, d.score, 'object' if d.objects else 'none', len(d.objects)] for d in decisions)
    write_csv(images, [['file', 'frame', 'score', 'verdict', 'count'], *rows])
    write_csv(objects, _object_rows(decisions))
    write_text(coco, json.dumps(_coco(decision for decision in decisions if decision.frame is None)) + '\n')


def _object_rows(decisions: Iterable[Decision]) -> Iterator[list[object]]:
    yield [
        'file',
        'frame',
        'object',
        'area',
        'left',
        'top',
        'width',
        'height',
        'centre_x',
        'centre_y',
        'confidence',
    ]
    for decision in decisions:
        for number, one in enumerate(decision.objects, 1):
            centre = [round(position, 2) for position in one.centre]
            yield [decision.file, decision.frame, number, one.area, *one.box, *centre, one.confidence]


def _coco(decisions: Iterable[Decision]) -> dict[str, object]:
    images: list[dict[str, object]] = []
    annotations: list[dict[str, object]] = []
    for image, decision in enumerate(decisions, 1):
        images.append(
            dict(id=image, file_name=decision.name, height=decision.size[0], width=decision.size[1])
        )
        for one in decision.objects:
            shape = dict(segmentation=[one.outline], area=one.area, bbox=one.box, score=one.confidence)
            annotations.append(
                dict(id=len(annotations) + 1, image_id=image, category_id=1, iscrowd=0, **shape)
            )
    return dict(
        info=dict(description='Model-labelled by mmcos'),
        licenses=[],
        categories=[dict(id=1, name='object', supercategory='')],
        images=images,
        annotations=annotations,
    )
