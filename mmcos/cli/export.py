import argparse
from pathlib import Path

from mmcos.cli import options
from mmcos.log import logger


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('checkpoint', metavar='MODEL', help="a checkpoint, or a built-in model's name")
    parser.add_argument('file', metavar='FILE.onnx')
    parser.add_argument(
        '--int8', action='store_true', help="quantise a transformer's linear layers, for a CPU"
    )
    parser.add_argument(
        '--photos', type=Path, metavar='DIR', help='check on these (default: generated images)'
    )
    options.add_imports(parser)


def run(args: argparse.Namespace) -> None:
    from mmcos.apis.export import export

    options.import_modules(args.imports)
    logger.info('Exporting and checking; this can take a few minutes.')
    exported = export(args.checkpoint, args.file, args.int8, args.photos)
    height, width = exported.info.size
    print(f'Wrote {args.file}. Its input is uint8 RGB (batch, {height}, {width}, 3).')
    if exported.drift is None:
        print(f'onnxruntime is within {exported.difference:.1e} of torch.')
    else:
        print(f'Its 8-bit layers move the maps by {exported.drift:.4f} on average.')
