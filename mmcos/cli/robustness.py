import argparse
from pathlib import Path

from mmcos.cli import options
from mmcos.errors import MmcosError
from mmcos.folders.benchmarks import TASKS
from mmcos.imaging.degradations import LEVELS, PRESETS
from mmcos.scoring.measures import MEASURES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('checkpoints', nargs='+', metavar='[NAME=]CHECKPOINT')
    parser.add_argument('--data-root', required=True, metavar='DIR', help='clean images with masks')
    parser.add_argument('--out', required=True, type=Path, metavar='DIR', help='gets the tables and the plot')
    parser.add_argument('--task', choices=TASKS, help="the layout (default: each checkpoint's own)")
    parser.add_argument('--degradations', nargs='+', choices=PRESETS, default=PRESETS)
    parser.add_argument('--levels', nargs='+', choices=LEVELS, default=LEVELS)
    parser.add_argument('--measure', choices=MEASURES, default='s_measure', help='to plot; the CSV holds all')
    parser.add_argument('--seed', type=int, default=0, help='of the degradations')
    parser.add_argument('--device')
    options.add_fast(parser)


def run(args: argparse.Namespace) -> None:
    from mmcos.apis.robustness import robustness
    from mmcos.reports.severity import write_robustness

    checkpoints = dict(map(_named, args.checkpoints))
    if len(checkpoints) < len(args.checkpoints):
        raise MmcosError('Two checkpoints have the same name; give them as NAME=CHECKPOINT.')
    fast = True if args.fast is None else args.fast
    rows = robustness(
        checkpoints,
        args.data_root,
        args.degradations,
        args.levels,
        args.task,
        args.seed,
        device=args.device,
        fast=fast,
    )
    written = write_robustness(rows, args.out, args.measure)
    print(*(path.read_text(encoding='utf-8') for path in written if path.suffix == '.md'))
    print('Wrote', ', '.join(map(str, written)))


def _named(argument: str) -> tuple[str, Path]:
    path = Path(argument)
    if '=' in argument and not path.exists():
        name, _, file = argument.partition('=')
        return name, Path(file)
    return path.absolute().parent.name if path.name == 'model.pth' else path.stem, path
