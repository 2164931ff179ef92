"""The tables of `predict --objects`. Each file is described once, and the tables are put together from that."""

import json
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple

from mmcos.files import atomic_path
from mmcos.inference.backend import Size
from mmcos.inference.objects import FoundObject
from mmcos.inference.prediction import Prediction
from mmcos.inference.tracks import FrameResult, TrackedObject
from mmcos.reports.text import csv_rows, write_csv

Row = list
_OBJECT = ('area', 'left', 'top', 'width', 'height', 'centre_x', 'centre_y', 'confidence')
# Each table has `file` before these, and `taken` and `folder` after them.
_COLUMNS = {
    'images': ('frame', 'score', 'verdict', 'count', 'time', 'note'),
    'objects': ('frame', 'object', *_OBJECT, 'time', 'track', 'carried'),
    'events': ('track', 'start', 'end', 'confidence', 'best_time', 'best_frame', 'first_frame', 'last_frame'),
}
_TOTALS = ('photos', 'with_object', 'objects', 'videos', 'events', 'skipped')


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


def of_photo(prediction: Prediction, taken: str = '') -> Findings:
    images, objects = _rows(None, None, prediction.score, prediction.objects)
    shapes = [
        json.dumps(
            dict(segmentation=[one.outline()], area=one.area, bbox=one.box, score=_coco_score(one.confidence))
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


def tabulate(files: Iterable[tuple[str, str, Findings]], out: Path) -> Counter[str]:
    """From each file's path, name and findings, in one pass. Returns the totals of `folders.csv`."""
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    with ExitStack() as stack:
        tables = {name: stack.enter_context(csv_rows(out / f'{name}.csv')) for name in _COLUMNS}
        add_to_coco = stack.enter_context(_coco(out / 'objects.json'))
        for name, write in tables.items():
            write(['file', *_COLUMNS[name], 'taken', 'folder'])
        for file, name, findings in files:
            folder = os.path.dirname(file) or '.'
            for write, rows in zip(tables.values(), (findings.images, findings.objects, findings.events)):
                for row in rows:
                    write([file, *row, findings.taken, folder])
            if findings.images[0][2] == 'skipped':
                totals[folder]['skipped'] += 1
                continue
            add_to_coco(name, findings)
            if findings.has_frames:
                totals[folder].update(videos=1, events=len(findings.events))
            else:
                objects = len(findings.objects)
                totals[folder].update(photos=1, with_object=min(objects, 1), objects=objects)
    summary = ([folder, *(counts[key] for key in _TOTALS)] for folder, counts in sorted(totals.items()))
    write_csv(out / 'folders.csv', [['folder', *_TOTALS], *summary])
    return sum(totals.values(), Counter())


def _coco_score(confidence: float) -> float:
    """From 0 to 1, also where a confidence is out of 100."""
    return round(confidence / 100, 3) if confidence > 1 else confidence


@contextmanager
def _coco(path: Path) -> Iterator[Callable[[str, Findings], None]]:
    """Yield a function that adds a file. Videos get a list of their own, since no tool could open a frame by name."""
    image_ids, object_ids = count(1), count(1)
    with atomic_path(path) as partial, partial.open('w', encoding='utf-8') as whole, ExitStack() as stack:
        lists = {
            key: stack.enter_context(TemporaryFile('w+', encoding='utf-8', dir=partial.parent))
            for key in ('images', 'annotations', 'videos')
        }

        def add(name: str, findings: Findings) -> None:
            file = dict(file_name=name, height=findings.size[0], width=findings.size[1])
            if findings.has_frames:
                boxes = [
                    dict(
                        frame=row[0],
                        time=row[10],
                        track=row[11],
                        area=row[2],
                        bbox=row[3:7],
                        score=_coco_score(row[9]),
                    )
                    for row in findings.objects
                ]
                lists['videos'].write(json.dumps(dict(file, objects=boxes)) + '\n')
                return
            lists['images'].write(json.dumps(dict(id=(image := next(image_ids)), **file)) + '\n')
            for shape in findings.shapes:
                ids = f'"id": {next(object_ids)}, "image_id": {image}, "category_id": 1, "iscrowd": 0'
                lists['annotations'].write(f'{{{ids}, {shape[1:]}\n')

        yield add
        categories = [dict(id=1, name='object', supercategory='')]
        head = dict(info=dict(description='Model-labelled by mmcos'), licenses=[], categories=categories)
        whole.write(json.dumps(head)[:-1])
        for key, lines in lists.items():
            lines.seek(0)
            whole.write(f',\n"{key}": [\n')
            whole.writelines(',' * bool(number) + line for number, line in enumerate(lines))
            whole.write(']')
        whole.write('}\n')


def decide(prediction: Prediction, file: Path, name: str) -> tuple[str, str, Findings]:
    return str(file), name, of_photo(prediction)


def write_tables(files: Iterable[tuple[str, str, Findings]], images: Path, *_: Path) -> None:
    tabulate(files, images.parent)
    for name in ('events.csv', 'folders.csv'):
        images.with_name(name).unlink()
