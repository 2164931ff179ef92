import argparse
from functools import partial

import mmcos
from mmcos.checkpoints.builtin import builtin_models, find_model
from mmcos.cli import options
from mmcos.errors import MmcosError
from mmcos.runs import import_modules


def add_arguments(parser: argparse.ArgumentParser) -> None:
    meaning = "built-in models' names, checkpoints or ONNX files (default: every built-in model)"
    parser.add_argument('models', nargs='*', metavar='MODEL', help=meaning)
    add_port(parser)
    options.add_running(parser)


def add_port(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('--port', type=port, metavar='N', help='default: the first free one from 7860')


def port(text: str) -> int:
    if not 0 < int(text) < 2**16:
        raise argparse.ArgumentTypeError('must be from 1 to 65535')
    return int(text)


def run(args: argparse.Namespace) -> None:
    from mmcos.app.server import serve
    from mmcos.app.trying import Trying

    if not (models := list(dict.fromkeys(args.models or builtin_models()))):
        raise MmcosError('This install has no built-in models. Name a checkpoint or an ONNX file.')
    for model in models:
        find_model(model)  # models load later, but a mistyped name is known now
    import_modules(args.imports)
    load = partial(mmcos.load, device=args.device, fast=options.fast_from(args))
    serve('app', Trying(models, load).calls, args.port)
