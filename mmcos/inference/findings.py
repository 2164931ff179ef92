"""What is kept of one file's predictions: its rows in the tables, which are far smaller than its maps."""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from mmcos.inference.backend import Size
from mmcos.inference.objects import FoundObject
from mmcos.inference.polygons import editable_outline
from mmcos.inference.prediction import Prediction
from mmcos.inference.tracks import FrameResult, TrackedObject

Row = list
_OBJECT = ('area', 'left', 'top', 'width', 'height', 'centre_x', 'centre_y', 'confidence')
# Each table has `file` before these, and `taken` and `folder` after them.
COLUMNS = {
    'images': ('frame', 'score', 'verdict', 'count', 'time', 'note'),
    'objects': ('frame', 'object', *_OBJECT, 'time', 'track', 'carried'),
    'events': ('track', 'start', 'end', 'confidence', 'best_time', 'best_frame', 'first_frame', 'last_frame'),
}


class Findings(NamedTuple):
    """One file's rows."""

    images: list[Row]
    objects: list[Row]
    events: list[Row]
    taken: str = ''
    size: Size = (0, 0)
    shapes: Sequence[str] = ()  # a photo's objects as COCO's JSON, which is slow to read and write again

    @property
    def has_frames(self) -> bool:
        return self.images[0][0] is not None

    def surest(self) -> tuple[int | None, float | None, float, list[Row]]:
        """Of the surest object: its frame, time and confidence, and the boxes of that frame, with its own first."""
        rows = sorted(self.objects, key=lambda row: (-row[9], row[12] or 0))  # seen before carried
        return rows[0][0], rows[0][10], rows[0][9], [row[3:7] for row in rows if row[0] == rows[0][0]]


def of_photo(prediction: Prediction, taken: str = '', editable: bool = False) -> Findings:
    images, objects = _rows(None, None, prediction.score, prediction.objects)
    outline = (lambda one: editable_outline(one).ravel().tolist()) if editable else FoundObject.outline
    shapes = [
        json.dumps(
            dict(segmentation=[outline(one)], area=one.area, bbox=one.box, score=coco_score(one.confidence))
        )
        for one in prediction.objects
    ]
    return Findings([images], objects, [], taken, prediction.size, shapes)


class FrameRows:
    """Gathers a video's findings as its frames pass. The pages of a stack are not `timed`."""

    def __init__(self, timed: bool) -> None:
        self._timed, self._found = timed, Findings([], [], [])
        self._tracks: dict[int, list[tuple[float, float | None, int]]] = defaultdict(list)

    def add(self, frame: FrameResult) -> FrameResult:
        time, self._size = round(frame.time, 3) if self._timed else None, frame.size
        image, objects = _rows(frame.number, time, frame.score, frame.objects)
        self._found.images.append(image)
        self._found.objects.extend(objects)
        for one in frame.objects:
            if isinstance(one, TrackedObject) and one.track and not one.carried:
                self._tracks[one.track].append((one.confidence, time, frame.number))
        return frame

    def findings(self, taken: str) -> Findings:
        events: list[Row] = [
            [track, seen[0][1], seen[-1][1], *max(seen, key=lambda one: one[0]), seen[0][2], seen[-1][2]]
            for track, seen in sorted(self._tracks.items())
        ]
        return self._found._replace(events=events, taken=taken, size=self._size)


def of_skipped(reason: str) -> Findings:
    return Findings([[None, None, 'skipped', None, None, reason]], [], [])


def _rows(
    frame: int | None, time: float | None, score: float, found: Sequence[FoundObject]
) -> tuple[Row, list[Row]]:
    objects: list[Row] = []
    for number, one in enumerate(found, 1):
        centre = [round(position, 2) for position in one.centre]
        track = (one.track, int(one.carried)) if isinstance(one, TrackedObject) else (None, None)
        objects.append([frame, number, one.area, *one.box, *centre, one.confidence, time, *track])
    # The parts of one track count as one.
    things = len({row[-2] or -number for number, row in enumerate(objects, 1)})
    return [frame, score, 'object' if found else 'none', things, time, None], objects


def coco_score(confidence: float) -> float:
    """From 0 to 1, also where a confidence is out of 100."""
    return round(confidence / 100, 3) if confidence > 1 else confidence
