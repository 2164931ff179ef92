import argparse
from pathlib import Path

from mmcos.cli import options
from mmcos.cli.naming import name_paths
from mmcos.folders.benchmarks import TASKS
from mmcos.folders.outputs import Results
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
    options.add_keep_trained(parser)
    options.add_running(parser)


def run(args: argparse.Namespace) -> None:
    from mmcos.apis.robustness import robustness
    from mmcos.reports.severity import ROBUSTNESS_FILES, write_robustness

    checkpoints, root = name_paths(args.checkpoints, options.model_name), Path(args.data_root)
    results = Results(args.out, dict.fromkeys(args.out / name for name in ROBUSTNESS_FILES), [root])
    options.import_modules(args.imports)
    conditions = args.degradations, args.levels, args.task, args.seed
    rows = robustness(checkpoints, root, *conditions, args.keep_trained, args.device, options.fast_from(args))
    written = write_robustness(rows, args.out, args.measure)
    for path in written:
        results.record(path)
    print(*(path.read_text(encoding='utf-8') for path in written if path.suffix == '.md'))
    print('Wrote', ', '.join(map(str, written)))
