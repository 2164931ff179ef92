"""`mmcos compare`: tables, curves, intervals and a report for several methods."""

import argparse
from pathlib import Path

from mmcos.apis.compare import DEFAULT_MEASURES, compare
from mmcos.cli.naming import group_paths
from mmcos.errors import MmcosError
from mmcos.folders import TASKS
from mmcos.scoring import IMAGE_MEASURES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        'methods',
        nargs='+',
        metavar='[NAME=]DIR',
        help='a work folder, or maps as DIR/<dataset>/<name>.png; repeat a NAME to add runs',
    )
    add('--data-root', type=Path, required=True, metavar='DIR', help='the download with the test sets')
    add('--out', type=Path, required=True, metavar='DIR', help='where the tables and the report go')
    add('--task', choices=TASKS, default='custom', help='names the sets of a public download, such as GDD')
    add('--datasets', nargs='+', default=(), metavar='NAME', help='default: each test set that has maps')
    add(
        '--measures',
        nargs='+',
        choices=IMAGE_MEASURES,
        default=DEFAULT_MEASURES,
        metavar='KEY',
        help='columns of the tables, from %(choices)s; the first chooses the pictures and winners '
        f'(default: {" ".join(DEFAULT_MEASURES)})',
    )
    add(
        '--baseline', metavar='NAME', help='the method that the others are measured from (default: the first)'
    )
    figure = parser.add_mutually_exclusive_group()
    figure.add_argument(
        '--images', nargs='+', default=(), metavar='NAME', help="the figure's rows, as [DATASET/]NAME"
    )
    figure.add_argument(
        '--rows',
        type=int,
        default=6,
        metavar='N',
        help='or the N images where methods differ most (default: 6)',
    )
    add(
        '--worst',
        type=int,
        default=5,
        metavar='N',
        help='mistakes of each kind shown per method and set (default: 5)',
    )
    add('--seed', type=int, default=0, metavar='N', help='for the bootstrap (default: 0)')
    add('--workers', type=int, metavar='N', help='images scored at once (default: one per core, up to 8)')


def run(args: argparse.Namespace) -> None:
    if min(args.rows, args.worst, args.seed) < 0:
        raise MmcosError('--rows, --worst and --seed cannot be negative')
    table = compare(
        group_paths(args.methods, lambda folder: folder.name),
        args.data_root,
        args.out,
        task=args.task,
        datasets=args.datasets,
        measures=args.measures,
        baseline=args.baseline,
        images=args.images,
        rows=args.rows,
        worst=args.worst,
        seed=args.seed,
        workers=args.workers,
    )
    print(f'{table}\nReport: {args.out / "report.html"}')
