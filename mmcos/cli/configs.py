import argparse
from pathlib import Path

from mmcos.apis.configs import copy_config, packaged_configs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('name', nargs='?', help='a config to copy out, with its bases filled in')
    parser.add_argument(
        'destination', nargs='?', type=Path, default=Path(), help='a folder or FILE.py (default: here)'
    )


def run(args: argparse.Namespace) -> None:
    if args.name is None:
        print('\n'.join(packaged_configs()))
    else:
        print(f'Wrote {copy_config(args.name, args.destination)}.')
