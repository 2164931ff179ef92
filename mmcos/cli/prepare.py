"""`mmcos prepare SRC DST`"""

import argparse
import shlex
from pathlib import Path

from mmcos.apis.prepare import DrawSettings, prepare_folder
from mmcos.errors import name_some
from mmcos.folders import VAL_AT_LEAST
from mmcos.folders.annotations.splitting import DEFAULT_SHARE, SplitSettings
from mmcos.log import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add('source', metavar='SRC', type=Path, help='labelme, CVAT, Label Studio, COCO, YOLO, VOC or masks')
    add('target', metavar='DST', type=Path, help='a new or empty folder for the dataset')
    add('--classes', metavar='LABEL', nargs='+', help='the labels that count as the object; default: all')
    add('--images', metavar='DIR', type=Path, help='the folder of photos, if it is not found')
    add('--masks', metavar='DIR', type=Path, help='the folder of masks or annotations, or one file of them')
    add('--keep-unlabelled', action='store_true', help='take images with no label to show no object')
    add('--drop-empty', action='store_true', help='leave out images that are listed with no shape')
    meaning = 'a folder of photos that show no object; may be given more than once'
    add('--empty', metavar='DIR', type=Path, action='append', default=[], help=meaning)
    add(
        '--from-boxes', action='store_true', help='outline boxes with SAM 2.1; such masks are only trained on'
    )
    add('--device', help='for --from-boxes: cpu, cuda, cuda:N or mps; default: a CUDA GPU if there is one')
    add('--checked', action='store_true', help='record that a person has checked every label in SRC')
    width, either = DrawSettings.line_width, argparse.BooleanOptionalAction
    add('--line-width', metavar='PX', type=int, default=width, help=f'of lines and points; default: {width}')
    add('--fill-boxes', action=either, help='whether a box is an outline; default: if drawn among outlines')
    add(
        '--traced', action=either, help='whether the pixels under an outline count; default: if it was traced'
    )
    add('--frame', choices=('upright', 'stored'), help='how photos with an EXIF rotation were labelled')
    meaning = "keep together the files in whose names it finds the same, as '^[^_]+' (in whose paths, if it has a /)"
    add('--group', metavar='REGEX', help=f'{meaning}; of other files, only exact copies then stay together')
    meaning = f'default: {DEFAULT_SHARE} and at least {VAL_AT_LEAST} images, or none in a small set or with --test 0'
    add('--val', metavar='SHARE', type=float, help=f'the share for validation; {meaning}')
    meaning = f'default: {DEFAULT_SHARE}, or none if SRC has a val or test split'
    add('--test', metavar='SHARE', type=float, help=f'the share for testing; {meaning}')
    add('--resplit', action='store_true', help='ignore the split that SRC already has')
    add('--seed', metavar='N', type=int, default=0, help='default: 0')


def run(args: argparse.Namespace) -> None:
    splitting = SplitSettings(args.val, args.test, args.group, args.seed, args.resplit)
    drawing = DrawSettings(args.line_width, args.fill_boxes, args.traced, args.frame, args.from_boxes)
    summary = prepare_folder(
        args.source,
        args.target,
        args.classes,
        args.images,
        args.masks,
        args.keep_unlabelled,
        splitting,
        drawing,
        args.drop_empty,
        args.empty,
        args.checked,
        args.device,
    )
    kind = summary.format if summary.format.endswith('masks') else f'{summary.format} annotations'
    print(f'Read {sum(summary.images.values()):,} images with {kind}.')
    for role, counts in (('the object', summary.labels), ('background', summary.other_labels)):
        if counts and summary.format != 'masks':
            labels = name_some((f'{label} (in {count:,})' for label, count in counts.items()), 20)
            print(printable(f'These count as {role}: {labels}.'))
    for split, count in summary.images.items():
        print(f'  {split:<5} {count:>7,} images, {summary.empty.get(split, 0):,} of them with no object')
    print(printable(f'Look at the masks with: mmcos check-data {shlex.quote(str(args.target))}'))
