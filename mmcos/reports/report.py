"""One HTML page that needs no other file and no network."""

import base64
from collections.abc import Mapping, Sequence

import jinja2

from mmcos.log import printable
from mmcos.reports.breakdown import breakdowns
from mmcos.reports.cases import Case
from mmcos.reports.curves import curve_panels
from mmcos.reports.differences import describe_intervals
from mmcos.reports.plots import draw
from mmcos.reports.tables import count_images, describe_runs, score_columns
from mmcos.scoring.bootstrap import Interval
from mmcos.scoring.labels import LABELS, heading
from mmcos.scoring.results import Results, method_names
from mmcos.scoring.summary import PROTOCOL


def render_report(
    results: Results,
    measures: Sequence[str],
    intervals: Sequence[Interval],
    cases: Mapping[str, Mapping[str, Sequence[Case]]],
    qualitative: bytes | None,
) -> str:
    """`cases` is by dataset, then by method, and was ranked by the first of `measures`."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader('mmcos.reports', '.'),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(heading=heading, base64=lambda data: base64.b64encode(data).decode())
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
                'curves': draw([panels]) if panels else None,
                'breakdowns': breakdowns(methods, measures),
                'cases': cases[name],
            }
        )
    return environment.get_template('report.html').render(
        datasets=datasets,
        methods=method_names(results),
        measures=measures,
        ranked_by=LABELS[measures[0]].text,
        protocol=PROTOCOL,
        runs=describe_runs(results),
        interval_meaning=describe_intervals(intervals),
        qualitative=qualitative,
    )
