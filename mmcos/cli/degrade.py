"""`mmcos degrade SRC DST --preset NAME`"""

import argparse
from pathlib import Path

from mmcos.apis.degrade import degrade_folder
from mmcos.errors import MmcosError
from mmcos.imaging.degradations import LEVELS, PRESETS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('source', metavar='SRC', type=Path, help='a dataset, or a folder of photos')
    parser.add_argument('target', metavar='DST', type=Path, help='a new or empty folder for the copy')
    parser.add_argument('--preset', required=True, choices=PRESETS)
    parser.add_argument('--level', choices=LEVELS, default='medium', help='default: medium')
    parser.add_argument('--seed', metavar='N', type=int, default=0, help='default: 0')


def run(args: argparse.Namespace) -> None:
    summary = degrade_folder(args.source, args.target, args.preset, args.level, args.seed)
    print(
        f'Degraded {summary.degraded:,} images ({args.preset}, {args.level}, seed {args.seed}) '
        f'and copied {summary.copied:,} other files to {args.target}'
    )
    if summary.faults:
        raise MmcosError('\n  '.join(['these files were not written:', *summary.faults]))
