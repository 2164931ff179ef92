"""The tables of `predict --objects`. They are put together from each file's findings, in bounded memory."""

import json
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryFile

from mmcos.files import atomic_path
from mmcos.folders.provenance import MODEL_LABELLED
from mmcos.inference.findings import COLUMNS, Findings, coco_score
from mmcos.reports.text import csv_rows, write_csv

_TOTALS = ('photos', 'photos_with_object', 'objects', 'videos', 'videos_with_object', 'events', 'skipped')


def tabulate(files: Iterable[tuple[str, str, Findings]], out: Path) -> Counter[str]:
    """From each file's path, name and findings, in one pass. Returns the totals of `folders.csv`."""
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    with ExitStack() as stack:
        tables = {name: stack.enter_context(csv_rows(out / f'{name}.csv')) for name in COLUMNS}
        add_to_coco = stack.enter_context(_coco(out / 'objects.json'))
        for name, write in tables.items():
            write(['file', *COLUMNS[name], 'taken', 'folder'])
        for file, name, findings in files:
            folder = os.path.dirname(file) or '.'
            for write, rows in zip(tables.values(), (findings.images, findings.objects, findings.events)):
                for row in rows:
                    write([file, *row, findings.taken, folder])
            if findings.images[0][2] == 'skipped':
                totals[folder]['skipped'] += 1
                continue
            add_to_coco(name, findings)
            found = int(bool(findings.objects))
            if findings.has_frames:
                totals[folder].update(videos=1, videos_with_object=found, events=len(findings.events))
            else:
                totals[folder].update(photos=1, photos_with_object=found, objects=len(findings.objects))
    summary = ([folder, *(counts[key] for key in _TOTALS)] for folder, counts in sorted(totals.items()))
    write_csv(out / 'folders.csv', [['folder', *_TOTALS], *summary])
    return sum(totals.values(), Counter())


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
                        score=coco_score(row[9]),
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
        head = dict(info=dict(description=MODEL_LABELLED), licenses=[], categories=categories)
        whole.write(json.dumps(head)[:-1])
        for key, lines in lists.items():
            lines.seek(0)
            whole.write(f',\n"{key}": [\n')
            whole.writelines(',' * bool(number) + line for number, line in enumerate(lines))
            whole.write(']')
        whole.write('}\n')
