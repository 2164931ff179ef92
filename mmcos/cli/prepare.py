"""`mmcos prepare SRC DST`"""

import argparse
import shlex
from pathlib import Path

from mmcos.apis.prepare import prepare_folder
from mmcos.errors import name_some
from mmcos.folders.annotations.dividing import DEFAULT_SHARE, SplitSettings
from mmcos.log import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        'source', metavar='SRC', type=Path, help='labelme, COCO, YOLO or VOC annotations, or images and masks'
    )
    add('target', metavar='DST', type=Path, help='a new or empty folder for the dataset')
    add('--classes', metavar='LABEL', nargs='+', help='the labels that count as the object; default: all')
    add('--images', metavar='DIR', type=Path, help='the folder of photos, if it is not found')
    add('--masks', metavar='DIR', type=Path, help='the folder of masks or annotations, or one COCO file')
    add('--keep-unlabelled', action='store_true', help='take images with no label to show no object')
    add(
        '--group',
        metavar='REGEX',
        help="keep together the files in whose names it finds the same, as '^[^_]+'",
    )
    add('--val', metavar='SHARE', type=float, help=f'the share for validation; default: {DEFAULT_SHARE}')
    add('--test', metavar='SHARE', type=float, help=f'the share for testing; default: {DEFAULT_SHARE}')
    add('--resplit', action='store_true', help='ignore the split that SRC already has')
    add('--seed', metavar='N', type=int, default=0, help='default: 0')


def run(args: argparse.Namespace) -> None:
    splitting = SplitSettings(args.val, args.test, args.group, args.seed, args.resplit)
    summary = prepare_folder(
        args.source, args.target, args.classes, args.images, args.masks, args.keep_unlabelled, splitting
    )
    kind = summary.format if summary.format.endswith('masks') else f'{summary.format} annotations'
    print(f'Read {sum(summary.images.values()):,} images with {kind}.')
    if summary.format != 'masks':
        labels = name_some((f'{label} (in {count:,})' for label, count in summary.labels.items()), 20)
        print(printable(f'These count as the object: {labels}.'))
    for split, count in summary.images.items():
        print(f'  {split:<5} {count:>7,} images, {summary.empty.get(split, 0):,} of them with no object')
    print(printable(f'Look at the masks with: mmcos check-data {shlex.quote(str(args.target))}'))
