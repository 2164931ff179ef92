import argparse
from pathlib import Path

from mmcos.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    options.add_model(parser)
    add('root', type=Path, metavar='DIR', help='images and masks, with and without objects')
    add('--false-alarms', type=float, default=0.05, metavar='SHARE', help='of sound images (default: 0.05)')
    add('--curve', type=Path, metavar='FILE', help='a PNG or PDF (default: work_dirs/MODEL/calibration.png)')
    options.add_keep_trained(parser)


def run(args: argparse.Namespace) -> None:
    from mmcos.apis.calibrate import calibrate_model
    from mmcos.apis.loading import trained_on

    curve = args.curve or Path('work_dirs', options.model_name(Path(args.checkpoint)), 'calibration.png')
    predictor = options.predictor_from(args)
    seen = () if args.keep_trained else trained_on(args.checkpoint, predictor.backend)
    found = calibrate_model(predictor, args.root, args.false_alarms, curve, seen)
    rates = (
        (
            'False alarms',
            found.false_alarm_rate,
            found.false_alarm_interval,
            found.sound_images,
            'with no object',
        ),
        ('Detected', found.detection_rate, found.detection_interval, found.object_images, 'with an object'),
    )
    print(f'Threshold: {found.threshold!r}')
    for name, rate, (low, high), count, kind in rates:
        print(f'{name}: {rate:.1%} of {count:,} images {kind} (95% interval: {low:.1%} to {high:.1%})')
    same = (
        f' --min-area {args.min_area}' * bool(args.min_area)
        + {None: '', True: ' --tile', False: ' --no-tile'}[args.tile]
    )
    print(f'The curve is {curve}. To decide with this threshold:')
    print(
        f'mmcos predict {args.checkpoint} PHOTOS --out results --objects --threshold {found.threshold!r}{same}'
    )
