import argparse
import sys
from pathlib import Path

from mmcos.cli import options
from mmcos.log import logger, printable

_EXTRAS = {
    'mask': 'the binary mask',
    'overlay': 'the photo with the object marked',
    'cutout': 'the object, with the probability as alpha',
    'restored': "NUN's restored image",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    options.add_model(parser)
    add('inputs', nargs='+', metavar='INPUT', help='images, videos and folders')
    add('--out', required=True, type=Path, metavar='DIR', help='gets STEM.png, or STEM.mp4 for a video')
    for name, meaning in _EXTRAS.items():
        add(f'--{name}', action='store_true', help=f'also write STEM_{name}.png: {meaning}')
    add('--objects', action='store_true', help='also write images.csv, objects.csv and objects.json (COCO)')
    add(
        '--threshold',
        type=float,
        metavar='P',
        help='the probability above which a pixel is object (default: 0.5)',
    )
    add('--batch-size', type=options.positive, metavar='N')


def run(args: argparse.Namespace) -> int:
    from mmcos.inference.files import FileRun
    from mmcos.inference.plan import guard, plan

    extras = [name for name in _EXTRAS if getattr(args, name)]
    jobs, faults = plan(args.inputs, args.out, extras)
    if set(extras) - {'overlay'} and any(job.is_video for job in jobs):
        logger.warning('The only picture that a video gets is its overlay.')
    if jobs:
        results = guard(jobs, args.out, extras, args.objects)
        predictor = options.predictor_from(args, args.threshold)
        predictor.batch_size = args.batch_size or predictor.batch_size
        files = FileRun(predictor, results, extras, args.objects)
        files.run(jobs)
        faults += files.faults
        print(
            f'{max(len(jobs) - len(files.faults), 0)} of {len(jobs)} files done. The results are in {args.out}.'
        )
    for fault in faults:
        print(f'mmcos predict: error: {printable(fault)}', file=sys.stderr)
    return 1 if faults else 0
