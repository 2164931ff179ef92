"""Scoring one folder of saved maps."""

import json
from contextlib import ExitStack
from pathlib import Path

from mmcos.errors import MmcosError
from mmcos.folders.outputs import guard
from mmcos.imaging.decoding import IMAGE_SUFFIXES
from mmcos.reports import csv_rows, write_text
from mmcos.scoring import IMAGE_COLUMNS, PROTOCOL, Judged, ScoreTotals, find_one_set, score_samples


def evaluate(
    predictions: Path,
    truth: Path,
    *,
    task: str = 'custom',
    json_path: Path | None = None,
    csv_path: Path | None = None,
    workers: int | None = None,
) -> dict[str, float]:
    """The set's scores, which `json_path` gets too. `truth` is a folder of masks, or a dataset's folder."""
    if json_path and csv_path and json_path.resolve() == csv_path.resolve():
        raise MmcosError(f'{json_path} is given for both --json and --csv')
    with ExitStack() as stack:
        for path in filter(None, (json_path, csv_path)):
            if path.suffix.lower() in IMAGE_SUFFIXES:
                raise MmcosError(f'{path} is the name of an image; name a .json or .csv file for the scores')
            stack.enter_context(guard(path.parent, [path]))
        samples, totals = find_one_set(predictions, truth, task), ScoreTotals()
        write = stack.enter_context(csv_rows(csv_path)) if csv_path else lambda row: None
        write(IMAGE_COLUMNS)
        for sample, score in score_samples(samples, workers):
            totals.add(score)
            write(Judged(sample.name, score, score.score).row())
        summary = totals.summary()
        if json_path:
            write_text(json_path, json.dumps({**summary, 'protocol': PROTOCOL}, indent=2) + '\n')
    return summary
