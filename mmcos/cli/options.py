"""The arguments that several commands share."""

import argparse
import os
from typing import Any

from mmcos.errors import MmcosError, config_errors


def add_fast(parser: argparse.ArgumentParser) -> None:
    speed = parser.add_mutually_exclusive_group()
    speed.add_argument('--no-fast', dest='fast', action='store_const', const=False, help='plain fp32')
    speed.add_argument(
        '--compile', dest='fast', action='store_const', const='compile', help='compile, for a long job'
    )


def add_config(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('config', help="a config file, or a packaged config's name")
    parser.add_argument('--data-root', metavar='DIR', help='the folder of the dataset')
    parser.add_argument('--work-dir', metavar='DIR', help='where results go (default: work_dirs/CONFIG)')
    parser.add_argument('--size', type=positive, metavar='PX', help="the network's input size")
    parser.add_argument('--degradation', metavar='PRESET', help='a preset of `mmcos degrade`, or none')
    parser.add_argument('--level', choices=('light', 'medium', 'heavy'), help='of the degradation')
    parser.add_argument(
        '--cfg-options', nargs='+', action='extend', default=[], metavar='KEY=VALUE', help='config overrides'
    )
    parser.add_argument('--launcher', choices=('none', 'pytorch', 'slurm', 'mpi'), default='none')
    parser.add_argument('--local-rank', '--local_rank', type=int, default=0, help=argparse.SUPPRESS)
    add_fast(parser)


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError('must be at least 1')
    return int(text)


def config_from(args: argparse.Namespace) -> Any:
    from mmengine.config import DictAction

    from mmcos.apis.preparing import load_config

    os.environ.setdefault('LOCAL_RANK', str(args.local_rank))
    if malformed := [option for option in args.cfg_options if '=' not in option]:
        raise MmcosError(f'--cfg-options takes KEY=VALUE, not {malformed[0]!r}.')
    parsed = argparse.Namespace(options=None)
    with config_errors('--cfg-options'):
        DictAction([], 'options')(None, parsed, args.cfg_options)
    data = {
        key: getattr(args, key) for key in ('data_root', 'size', 'degradation', 'level') if getattr(args, key)
    }
    if data.get('degradation') == 'none':
        data['degradation'] = None
    cfg = load_config(args.config, parsed.options, args.work_dir, **data)
    cfg.launcher = args.launcher
    if args.fast is not None:
        cfg.fast = args.fast
    return cfg
