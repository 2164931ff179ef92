import argparse
import gc
import sys
from pathlib import Path

from mmcos.cli import options

_EXTRAS = {
    'mask': 'the binary mask',
    'overlay': 'the photo with the object marked',
    'cutout': 'the object, with the probability as alpha',
    'restored': "NUN's restored image",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('checkpoint')
    parser.add_argument('inputs', nargs='+', metavar='INPUT', help='images, videos and folders')
    parser.add_argument(
        '--out', required=True, type=Path, metavar='DIR', help='gets STEM.png, or STEM.mp4 for a video'
    )
    for name, meaning in _EXTRAS.items():
        parser.add_argument(f'--{name}', action='store_true', help=f'also write STEM_{name}.png: {meaning}')
    parser.add_argument('--device', help='cpu, cuda or cuda:N (default: a GPU if there is one)')
    parser.add_argument('--batch-size', type=options.positive, metavar='N')
    options.add_fast(parser)


def run(args: argparse.Namespace) -> int:
    import mmcos
    from mmcos.apis.predict_plan import mark_results, plan

    extras = [name for name in _EXTRAS if getattr(args, name)]
    jobs, faults = plan(args.inputs, args.out, extras)
    if set(extras) - {'overlay'} and any(job.is_video for job in jobs):
        print('Notice: a video gets its overlay alone.')
    if jobs:
        # Loading makes millions of objects that all stay, and scanning them would slow a short job.
        gc.disable()
        try:
            from mmcos.apis.predict import predict_files

            predictor = mmcos.load(args.checkpoint, args.device, True if args.fast is None else args.fast)
        finally:
            gc.freeze()
            gc.enable()
        predictor.batch_size = args.batch_size or predictor.batch_size
        mark_results(args.out)
        failed = predict_files(predictor, jobs, extras)
        faults += failed
        print(f'{len(jobs) - len(failed)} of {len(jobs)} files done. The results are in {args.out}.')
    for fault in faults:
        print(f'mmcos predict: error: {fault}', file=sys.stderr)
    return 1 if faults else 0
