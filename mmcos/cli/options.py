"""The arguments that several commands share."""

import argparse
import os
from pathlib import Path
from typing import TYPE_CHECKING

from mmcos.errors import MmcosError, config_errors
from mmcos.runs import import_modules

if TYPE_CHECKING:
    from mmengine.config import Config


def add_imports(parser: argparse.ArgumentParser) -> None:
    meaning = 'a module or FILE.py that registers parts of your own; may be repeated'
    parser.add_argument(
        '--import', dest='imports', action='append', default=[], metavar='MODULE', help=meaning
    )


def add_running(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('--device', help='cpu, cuda, cuda:N or mps (default: a CUDA GPU if there is one)')
    speed = parser.add_mutually_exclusive_group()
    speed.add_argument('--no-fast', dest='fast', action='store_const', const=False, help='plain fp32')
    speed.add_argument(
        '--compile', dest='fast', action='store_const', const='compile', help='compile, for a long job'
    )
    speed.add_argument(
        '--no-compile', dest='fast', action='store_const', const='no-compile', help='never compile'
    )
    add_imports(parser)


def add_tile(parser: argparse.ArgumentParser) -> None:
    meaning = "work in tiles at the photo's own scale, or resize it (default: as the model or recipe does)"
    parser.add_argument('--tile', action=argparse.BooleanOptionalAction, help=meaning)


def add_keep_trained(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        '--keep-trained', action='store_true', help='also use images that the model was trained on'
    )


def add_config(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('--data-root', metavar='DIR', help='the folder of the dataset')
    parser.add_argument('--work-dir', metavar='DIR', help='where results go (default: a folder in work_dirs)')
    parser.add_argument('--size', type=positive, metavar='PX', help="the network's input size")
    add_tile(parser)
    parser.add_argument(
        '--bits',
        type=int,
        choices=(8, 10, 12, 14, 16),
        help='that 16-bit photos use (default: found from them)',
    )
    parser.add_argument('--degradation', metavar='PRESET', help='a preset of `mmcos degrade`, or none')
    parser.add_argument('--level', choices=('light', 'medium', 'heavy'), help='of the degradation')
    parser.add_argument(
        '--cfg-options', nargs='+', action='extend', default=[], metavar='KEY=VALUE', help='config overrides'
    )
    parser.add_argument('--launcher', choices=('none', 'pytorch', 'slurm', 'mpi'), default='none')
    parser.add_argument('--local-rank', '--local_rank', type=int, default=0, help=argparse.SUPPRESS)
    add_running(parser)


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError('must be at least 1')
    return int(text)


def model_name(path: Path) -> str:
    """A run's `model.pth` is known by its folder."""
    return path.absolute().parent.name if path.name == 'model.pth' else path.stem


def fast_from(args: argparse.Namespace) -> bool | str:
    return True if args.fast is None else args.fast


def changes_from(args: argparse.Namespace) -> tuple[dict[str, object], dict[str, object]]:
    """What the command line changes in a config: its options, and the settings for `set_data`."""
    from mmengine.config import DictAction

    if malformed := [option for option in args.cfg_options if '=' not in option]:
        raise MmcosError(f'--cfg-options takes KEY=VALUE, not {malformed[0]!r}.')
    parsed = argparse.Namespace(options=None)
    with config_errors('--cfg-options'):
        DictAction([], 'options')(None, parsed, args.cfg_options)
    names = ('data_root', 'size', 'tile', 'bits', 'degradation', 'level')
    data = {name: getattr(args, name) for name in names if getattr(args, name) is not None}
    import_modules(args.imports)
    return parsed.options, data


def set_running(cfg: 'Config', args: argparse.Namespace) -> None:
    os.environ.setdefault('LOCAL_RANK', str(args.local_rank))
    cfg.update(
        {
            name: getattr(args, name)
            for name in ('launcher', 'fast', 'device')
            if getattr(args, name) is not None
        }
    )
