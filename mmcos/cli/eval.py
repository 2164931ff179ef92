"""`mmcos eval`: score a folder of maps against a folder of masks."""

import argparse
import json
from contextlib import nullcontext
from pathlib import Path

from mmcos.errors import MmcosError
from mmcos.imaging.reading import IMAGE_SUFFIXES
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
    _check_outputs([path for path in (args.json, args.csv) if path])
    samples = match_masks(args.predictions, args.masks)
    totals = ScoreTotals()
    with csv_rows(args.csv) if args.csv else nullcontext(lambda row: None) as write:
        write(['name', *MEASURES, 'object_share', 'predicted_share'])
        for sample, score in score_samples(samples, args.workers):
            totals.add(score)
            write([sample.name, *score.values.values(), score.object_share, score.predicted_share])
    summary = totals.summary()
    for name, value in summary.items():
        print(f'{name:<17}{value if isinstance(value, int) else format(value, ".4f"):>7}')
    if totals.empty_images:
        print('Images with an empty mask count towards the false alarms and AUROC only.')
    if args.json:
        write_text(args.json, json.dumps({**summary, 'protocol': PROTOCOL}, indent=2) + '\n')


def _check_outputs(paths: list[Path]) -> None:
    for path in paths:
        if path.is_dir() or path.suffix.lower() in IMAGE_SUFFIXES:
            raise MmcosError(f'{path} is a folder or an image; name a .json or .csv file for the scores')
    if len({path.resolve() for path in paths}) < len(paths):
        raise MmcosError(f'{paths[0]} is given for both --json and --csv')
