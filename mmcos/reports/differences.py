"""The differences from the baseline, as a table and in words."""

from collections.abc import Sequence

from mmcos.reports.text import escape_markdown, markdown_table
from mmcos.scoring.bootstrap import Interval
from mmcos.scoring.labels import heading


def intervals_markdown(intervals: Sequence[Interval]) -> str:
    rows = [
        [
            escape_markdown(row.dataset),
            escape_markdown(row.method),
            heading(row.measure),
            row.verdict,
            f'{row.difference:+.4f}',
            f'{row.low:+.4f} to {row.high:+.4f}',
        ]
        for row in intervals
    ]
    header = ['Dataset', 'Method', 'Measure', 'Verdict', 'Difference', '95% interval']
    title = f'### Differences from {escape_markdown(intervals[0].baseline)}'
    return f'{title}\n\n{markdown_table(header, rows, text_columns=4)}\n{describe_intervals(intervals)}\n'


def describe_intervals(intervals: Sequence[Interval]) -> str:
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
