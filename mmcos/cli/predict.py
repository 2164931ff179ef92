import argparse
import sys
from functools import partial
from pathlib import Path

from mmcos.cli import deciding, options
from mmcos.folders.results import PICTURES, TABLES, picture_name
from mmcos.log import printable

_DECISION = ('threshold', 'min_area', 'tile', 'outline', 'second_look')


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    deciding.add_model(parser)
    add('inputs', nargs='+', metavar='INPUT', help='images, videos and folders')
    meaning = 'gets STEM.png, or STEM.mp4 for a video. Run again, the job goes on where it stopped'
    add('--out', required=True, type=Path, metavar='DIR', help=meaning)
    for kind, meaning in PICTURES.items():
        add(f'--{kind}', action='store_true', help=f'also write {picture_name("STEM", kind)}: {meaning}')
    add('--objects', action='store_true', help=f'also write {", ".join(TABLES)}')
    meaning = 'write the tables, and pictures only where an object is found, or none (default: all)'
    add('--pictures', choices=('all', 'found', 'none'), default='all', help=meaning)
    add('--every', type=float, metavar='SECONDS', help="look at only one of a video's frames in so long")
    deciding.add_threshold(parser)
    add('--batch-size', type=options.positive, metavar='N')


def run(args: argparse.Namespace) -> int:
    from mmcos.apis.predict import Wanted, predict

    wanted = Wanted(
        [kind for kind in PICTURES if getattr(args, kind)], args.objects, args.pictures, args.every
    )
    load, decision = partial(deciding.predictor_from, args), {name: getattr(args, name) for name in _DECISION}
    summary = predict(args.checkpoint, args.inputs, args.out, wanted, args.batch_size, load, **decision)
    if summary.files:
        print(printable(f'{summary} The results are in {args.out}.'))
    if summary.totals['photos_with_object'] or summary.totals['videos_with_object']:
        print(printable(f'To see the finds, open {args.out / "gallery.html"}.'))
    if summary.left:  # the last process reports, since a launcher stops them all when one fails
        return 0
    for fault in summary.faults:
        print(f'mmcos predict: error: {printable(fault)}', file=sys.stderr)
    return 1 if summary.faults else 0
