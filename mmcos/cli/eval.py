"""`mmcos eval`: score a folder of maps against a folder of masks."""

import argparse
import json
from contextlib import nullcontext
from pathlib import Path

from mmcos.errors import MmcosError
from mmcos.folders.outputs import Results
from mmcos.imaging.decoding import IMAGE_SUFFIXES
from mmcos.reports.text import csv_rows, write_text
from mmcos.scoring.folders import match_masks, score_samples
from mmcos.scoring.measures import MEASURES
from mmcos.scoring.summary import PROTOCOL, ScoreTotals


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('predictions', type=Path, metavar='PRED_DIR', help='grey maps, named like the masks')
    parser.add_argument('masks', type=Path, metavar='GT_DIR', help='masks; each one needs a prediction')
    parser.add_argument('--json', type=Path, metavar='FILE', help="write the set's scores")
    parser.add_argument('--csv', type=Path, metavar='FILE', help="write each image's scores")
    parser.add_argument(
        '--workers', type=int, metavar='N', help='images scored at once (default: one per core)'
    )


def run(args: argparse.Namespace) -> None:
    guards = _guard([path for path in (args.json, args.csv) if path])
    samples = match_masks(args.predictions, args.masks)
    totals = ScoreTotals()
    with csv_rows(args.csv) if args.csv else nullcontext(lambda row: None) as write:
        write(['name', *MEASURES, 'object_share', 'predicted_share', 'score', 'objects', 'objects_found'])
        for sample, score in score_samples(samples, args.workers):
            totals.add(score)
            write(
                [
                    sample.name,
                    *score.values.values(),
                    score.object_share,
                    score.predicted_share,
                    score.score,
                    score.objects,
                    score.objects_found,
                ]
            )
    if args.csv:
        guards[args.csv].record(args.csv)
    summary = totals.summary()
    for name, value in summary.items():
        print(f'{name:<17}{value if isinstance(value, int) else format(value, ".4f"):>7}')
    if totals.empty_images:
        print('Images with an empty mask count towards the false alarms and AUROC only.')
    if args.json:
        write_text(args.json, json.dumps({**summary, 'protocol': PROTOCOL}, indent=2) + '\n')
        guards[args.json].record(args.json)


def _guard(paths: list[Path]) -> dict[Path, Results]:
    for path in paths:
        if path.suffix.lower() in IMAGE_SUFFIXES:
            raise MmcosError(f'{path} is the name of an image; name a .json or .csv file for the scores')
    if len({path.resolve() for path in paths}) < len(paths):
        raise MmcosError(f'{paths[0]} is given for both --json and --csv')
    return {path: Results(path.parent, {path: None}) for path in paths}
