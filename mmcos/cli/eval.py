"""`mmcos eval`: score a folder of maps against masks."""

import argparse
from pathlib import Path

from mmcos.apis.eval import evaluate
from mmcos.folders import TASKS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add('predictions', type=Path, metavar='PRED_DIR', help='grey maps, named like the masks or the photos')
    add('masks', type=Path, metavar='GT_DIR', help="masks that each need a map, or a dataset's folder")
    add('--task', choices=TASKS, default='custom', help='names the sets of a public download, such as GDD')
    add('--json', type=Path, metavar='FILE', help="write the set's scores")
    add('--csv', type=Path, metavar='FILE', help="write each image's scores")
    add('--workers', type=int, metavar='N', help='images scored at once (default: one per core, up to 8)')


def run(args: argparse.Namespace) -> None:
    summary = evaluate(
        args.predictions,
        args.masks,
        task=args.task,
        json_path=args.json,
        csv_path=args.csv,
        workers=args.workers,
    )
    for name, value in summary.items():
        print(f'{name:<17}{value if isinstance(value, int) else format(value, ".4f"):>7}')
    if summary['empty_images']:
        print('Images with an empty mask count towards the false alarms and AUROC only.')
