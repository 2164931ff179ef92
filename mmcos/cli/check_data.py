"""`mmcos check-data DIR`"""

import argparse
from pathlib import Path

from mmcos.apis.check_data import check_data
from mmcos.folders.benchmarks import TASKS
from mmcos.folders.naming import folder_name


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        'root', metavar='DIR', type=Path, help='the folder that you would give to --data-root'
    )
    parser.add_argument(
        '--task',
        choices=TASKS,
        default='custom',
        help="the config's task; the default reads any layout of images and masks, but not scribbles",
    )
    parser.add_argument(
        '--sheet', metavar='FILE', type=Path, help='the contact sheet (default: work_dirs/check-data/DIR.png)'
    )


def run(args: argparse.Namespace) -> int:
    sheet = args.sheet or Path('work_dirs', 'check-data', f'{folder_name(args.root)}.png')
    report = check_data(args.root, args.task, sheet)
    # Faults come last, where a long list of notices cannot push them off the screen.
    sections = {'Sets': report.sets, 'Notices': report.notices, 'Faults, which stop a run': report.faults}
    for title, lines in sections.items():
        if lines:
            # An archive from another system can leave file names that are not valid text.
            print('\n  '.join([f'{title}:', *lines]).encode(errors='backslashreplace').decode())
    if report.sheet is not None:
        print(f'Contact sheet: {report.sheet}')
    print(f'Faults: {len(report.faults):,}. Notices: {len(report.notices):,}.')
    return 1 if report.faults else 0
