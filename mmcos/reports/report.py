"""A comparison in words: its differences from the baseline, and one HTML page that needs no other file."""

import base64
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import jinja2
import numpy as np

from mmcos.log import printable
from mmcos.reports.pictures import Cases
from mmcos.reports.plots import curve_panels, draw_panels
from mmcos.reports.tables import Column, count_images, describe_runs, make_columns, score_columns
from mmcos.reports.text import escape_markdown, markdown_table
from mmcos.scoring import MEASURES, PROTOCOL, Comparison, Interval, MethodResult
from mmcos.scoring.results import method_names, winners

_SIZE_EDGES = (0.01, 0.05, 0.2)
_SIZES = ('under 1%', '1% to 5%', '5% to 20%', '20% and over')
# As in COD10K-CAM-1-Aquatic-7-Flounder-247.
_COD10K_NAME = re.compile(r'COD10K-CAM-\d+-([^-]+)-\d+-(.+)-\d+$')
_WINS = 'On how many of the images with an object each method is best, by however little.'


class Group(NamedTuple):
    name: str
    images: int
    columns: list[Column]


def subfolders(names: Sequence[str]) -> list[str]:
    """Each image's; none if they all share one."""
    folders = [name.rpartition('/')[0] or '.' for name in names]
    return folders if len(set(folders)) > 1 else []


def render(template: str, **values: object) -> str:
    """A page that needs no other file, in which users' names stay text."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader('mmcos.reports', '.'),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        heading=lambda key: MEASURES[key].heading, base64=lambda data: base64.b64encode(data).decode()
    )
    return environment.get_template(template).render(protocol=PROTOCOL, **values)


def render_report(
    results: Comparison,
    measures: Sequence[str],
    intervals: Sequence[Interval],
    cases: Mapping[str, Mapping[str, Sequence[Cases]]],
    qualitative: bytes | None,
) -> str:
    """`cases` is by dataset, then by method, and was ranked by the first of `measures`."""
    columns = score_columns(results, measures)
    datasets = []
    for name, methods in results.items():
        panels = curve_panels(name, methods)
        datasets.append(
            {
                'name': name,
                'count': count_images(next(iter(methods.values())).summary),
                'columns': columns[name],
                'intervals': [interval for interval in intervals if interval.dataset == name],
                'curves': draw_panels([panels]) if panels else None,
                'breakdowns': _breakdowns(methods, measures),
                'wins': _wins(methods, measures),
                'cases': cases[name],
            }
        )
    return render(
        'report.html',
        datasets=datasets,
        methods=method_names(results),
        measures=measures,
        ranked_by=MEASURES[measures[0]].text,
        runs=describe_runs(results),
        interval_meaning=_describe_intervals(intervals),
        wins_meaning=_WINS,
        qualitative=qualitative,
    )


def intervals_markdown(intervals: Sequence[Interval]) -> str:
    rows = [
        [
            escape_markdown(row.dataset),
            escape_markdown(row.method),
            MEASURES[row.measure].heading,
            row.verdict,
            f'{row.difference:+.4f}',
            f'{row.low:+.4f} to {row.high:+.4f}',
        ]
        for row in intervals
    ]
    header = ['Dataset', 'Method', 'Measure', 'Verdict', 'Difference', '95% interval']
    title = f'### Differences from {escape_markdown(intervals[0].baseline)}'
    return f'{title}\n\n{markdown_table(header, rows, text_columns=4)}\n{_describe_intervals(intervals)}\n'


def wins_markdown(results: Comparison, measures: Sequence[str]) -> str:
    rows = [
        [escape_markdown(dataset), escape_markdown(name), *map(str, counts)]
        for dataset, methods in results.items()
        for name, counts in _wins(methods, measures)
    ]
    header = ['Dataset', 'Method', *(MEASURES[measure].text for measure in measures)]
    return f'\n### Images won\n\n{markdown_table(header, rows, text_columns=2)}\n{_WINS}\n' if rows else ''


def _wins(methods: dict[str, MethodResult], measures: Sequence[str]) -> list[tuple[str, list[int]]]:
    counts = [Counter(winners(methods, measure)) for measure in measures]
    names = [*methods, ''] if len(methods) > 1 and counts[0] else []
    return [(name or '(tie)', [count[name] for count in counts]) for name in names]


def _describe_intervals(intervals: Sequence[Interval]) -> str:
    """What the intervals can and cannot show."""
    sentences = []
    for row in intervals:
        if not row.covers_runs:
            sentence = (
                'With one run on each side, an interval covers only the choice of test images. It can show that two '
                'sets of maps differ, and not that two methods do, since another seed alone may differ as much.'
            )
        elif min(row.runs, row.baseline_runs) == 1:
            sentence = 'A single run that is set against several is taken to vary as much as they do.'
        else:
            sentence = 'With several runs, an interval covers both the test images and the training runs.'
        sentences.append(sentence)
    return ' '.join(dict.fromkeys(sentences))


def _breakdowns(methods: dict[str, MethodResult], measures: Sequence[str]) -> dict[str, list[Group]]:
    """By object size, subfolder and COD10K's classes: the groups that have images, under each title that applies."""
    first = next(iter(methods.values())).runs[0]
    sizes = [_SIZES[index] for index in np.digitize(first.object_shares, _SIZE_EDGES)]
    matches = [_COD10K_NAME.search(sample.name) for sample in first.samples]
    super_classes = [match[1] if match else '' for match in matches]
    classes = [f'{match[1]}: {match[2]}' if match else '' for match in matches]
    folders = subfolders([sample.name for sample in first.samples])
    groupings = {
        'object size': (sizes, [size for size in _SIZES if size in sizes]),
        'subfolder': (folders, sorted(set(folders))),
        'COD10K super-class': (super_classes, sorted(set(super_classes) - {''})),
        'COD10K class': (classes, sorted(set(classes) - {''})),
    }
    return {
        title: [_group(name, np.array(labels) == name, methods, measures) for name in names]
        for title, (labels, names) in groupings.items()
        if names
    }


def _group(
    name: str, members: np.ndarray, methods: dict[str, MethodResult], measures: Sequence[str]
) -> Group:
    scores = {
        method: {measure: float(result.weighted(measure, members).mean()) for measure in measures}
        for method, result in methods.items()
    }
    return Group(name, int(members.sum()), make_columns(scores, measures))
