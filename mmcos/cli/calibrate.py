import argparse
import shlex
from pathlib import Path

from mmcos.cli import deciding, options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    deciding.add_model(parser)
    add('root', type=Path, metavar='DIR', help='pairs, photos sorted into folders, or only empty photos')
    add('--save', type=Path, metavar='FILE', help='write a copy of the model that has the threshold')
    add('--false-alarms', type=float, default=0.05, metavar='SHARE', help='of empty photos (default: 0.05)')
    meaning = 'with no masks: a folder that holds empty photos; may be repeated (default: empty)'
    add('--empty', action='append', default=[], metavar='NAME', help=meaning)
    add('--curve', type=Path, metavar='FILE', help='a PNG or PDF (default: work_dirs/MODEL/calibration.png)')
    options.add_keep_trained(parser)


def run(args: argparse.Namespace) -> None:
    from mmcos.apis.calibrate import calibrate_model
    from mmcos.inference.decision import EVEN

    curve = args.curve or Path('work_dirs', options.model_name(Path(args.checkpoint)), 'calibration.png')
    predictor = deciding.predictor_from(args)
    found = calibrate_model(
        predictor,
        args.checkpoint,
        args.root,
        curve,
        args.false_alarms,
        args.save,
        args.empty,
        args.keep_trained,
    )
    print(f'Threshold: {found.threshold:g} out of 100')
    rates = (('False alarms', found.false_alarms, 'no object'), ('Found', found.detections, 'an object'))
    for name, alarms, kind in rates:
        if alarms.images:
            interval = '95% interval: {:.1%} to {:.1%}'.format(*alarms.interval)
            print(f'{name}: {alarms.rate:.1%} of {alarms.images:,} photos with {kind} ({interval})')
    if found.detections.images:
        print(f'The curve is {curve}.')
    else:
        print('No photo here holds an object, so this does not say how many the threshold would miss.')
    if found.threshold < EVEN:
        print(
            f'A threshold below {EVEN:g} also widens the masks. `predict --outline 0.5` keeps them as they were.'
        )
    command = [
        'mmcos',
        'predict',
        str(args.save or args.checkpoint),
        'PHOTOS',
        '--out',
        'results',
        '--objects',
    ]
    if args.save:
        print(f'Wrote {args.save}, which has this threshold. To decide with it:')
    else:
        print('--save FILE writes a model that has this threshold. To decide with it now:')
        command += ['--threshold', f'{found.threshold:g}']
        command += [] if args.min_area is None else ['--min-area', str(args.min_area)]
        for flag, value in (('tile', args.tile), ('second-look', args.second_look)):
            command += [] if value is None else [f'--{flag}' if value else f'--no-{flag}']
    print(shlex.join(command))
