import argparse
from pathlib import Path

from mmcos.cli import options
from mmcos.cli.naming import name_paths
from mmcos.folders.benchmarks import TASKS
from mmcos.imaging.degradations import LEVELS, PRESETS
from mmcos.runs import RunSpec
from mmcos.scoring.measures import MEASURES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('checkpoints', nargs='+', metavar='[NAME=]CHECKPOINT')
    parser.add_argument('--data-root', required=True, metavar='DIR', help='clean images with masks')
    parser.add_argument(
        '--out', required=True, type=Path, metavar='DIR', help='gets the tables and the report'
    )
    parser.add_argument('--task', choices=TASKS, help="the layout (default: each checkpoint's own)")
    parser.add_argument('--degradations', nargs='+', choices=PRESETS, default=PRESETS)
    parser.add_argument('--levels', nargs='+', choices=LEVELS, default=LEVELS)
    parser.add_argument('--measure', choices=MEASURES, default='s_measure', help='to plot; the CSV holds all')
    parser.add_argument('--seed', type=int, default=0, help='of the degradations')
    meaning = 'mistakes shown of each kind, under each condition (default: 3)'
    parser.add_argument('--worst', type=options.positive, default=3, metavar='N', help=meaning)
    options.add_keep_trained(parser)
    options.add_running(parser)


def run(args: argparse.Namespace) -> None:
    from mmcos.apis.robustness import robustness

    options.import_modules(args.imports)
    data = RunSpec(args.data_root, args.task, degradation=tuple(args.degradations), level=tuple(args.levels))
    running = dict(device=args.device, fast=options.fast_from(args))
    checkpoints = name_paths(args.checkpoints, options.model_name)
    written = robustness(
        checkpoints, data, args.out, args.measure, args.seed, args.keep_trained, running, args.worst
    )
    print(*(path.read_text(encoding='utf-8') for path in written if path.suffix == '.md'))
    print('Wrote', ', '.join(map(str, written)))
