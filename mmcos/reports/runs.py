"""What `test` and `robustness` write of single images: their scores, and a page of the worst mistakes."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from mmcos.folders.annotations.splitting import named_groups
from mmcos.reports.pictures import Cases, draw_cases
from mmcos.reports.report import render, subfolders
from mmcos.reports.tables import SET_COLUMNS, Column, Rows, make_columns
from mmcos.reports.text import write_csv, write_text
from mmcos.scoring import IMAGE_COLUMNS, MAIN_MEASURES, Judged, ScoreTotals, Worst

TEST_FILES = ('test_report.html', 'test_images.csv', 'test_groups.csv')
RUN_COLUMNS = (*IMAGE_COLUMNS, 'confidence', 'file')
_WHOLE_SET = '(all)'


class SetRun(NamedTuple):
    """A model's pass over one test set."""

    images: list[Judged]
    worst: Worst

    def rows(self) -> Iterator[list]:
        """For `RUN_COLUMNS`."""
        return ([*image.row(), image.confidence, image.file] for image in self.images)


class Section(NamedTuple):
    name: str
    scores: dict[str, Mapping[str, float]]
    cases: dict[str, list[Cases]]

    @property
    def columns(self) -> list[Column]:
        return make_columns(self.scores, ('images', *MAIN_MEASURES), rivals=False)


def write_page(path: Path, title: str, about: str, sections: Sequence[Section], plot: bytes = b'') -> Path:
    return write_text(path, render('runs.html', title=title, about=about, sections=sections, plot=plot))


def write_test(folder: Path, runs: Mapping[str, SetRun], scores: Rows, group: str | None, about: str) -> None:
    """Write the `TEST_FILES`. A group is what the pattern `group` finds in a file's name, or else a subfolder."""
    page, images, groups = (folder / name for name in TEST_FILES)
    image_rows: list[list] = [['dataset', *RUN_COLUMNS, 'group']]
    group_rows: list[list] = [['dataset', 'group', *SET_COLUMNS]]
    sections = []
    for dataset, run in runs.items():
        labels, members = _groups(run.images, group), defaultdict(list)
        for label, image in zip(labels, run.images):
            members[label].append(image.score)
        whole = scores.get(dataset) or ScoreTotals(image.score for image in run.images).summary()
        own = {  # a measure that is withheld for the set is withheld for its groups
            label: {
                key: value for key, value in ScoreTotals(members[label]).summary().items() if key in whole
            }
            for label in sorted(members)
        }
        group_rows += [[dataset, label, *map(row.get, SET_COLUMNS)] for label, row in own.items()]
        image_rows += [[dataset, *row, label] for row, label in zip_longest(run.rows(), labels)]
        sections.append(
            Section(dataset, {_WHOLE_SET: whole, **own}, {'Mistakes': draw_cases(run.worst, run.images)})
        )
    write_csv(images, image_rows)
    write_csv(groups, group_rows)
    write_page(page, 'Test report', about, sections)


def _groups(images: Sequence[Judged], pattern: str | None) -> list[str]:
    if not pattern:
        return subfolders([image.name for image in images])
    found = named_groups([Path(image.file) for image in images], pattern)
    return [' '.join(filter(None, one)) if isinstance(one, tuple) else str(one) for one in found]
