"""The arguments of the commands that run one model through the predictor."""

import argparse
import atexit
import gc
from typing import TYPE_CHECKING

import mmcos
from mmcos.cli import options
from mmcos.runs import import_modules

if TYPE_CHECKING:
    from mmcos.inference import Predictor


def add_model(parser: argparse.ArgumentParser) -> None:
    """With the settings that a score depends on."""
    add = parser.add_argument
    add('checkpoint', metavar='MODEL', help="a built-in model's name, a checkpoint or an ONNX file")
    meaning = (
        "the pixels of an object that must pass the threshold; 1 keeps specks (default: the model's own)"
    )
    add('--min-area', type=int, metavar='PX', help=meaning)
    meaning = "look again at a small find, on a crop at the photo's own scale (default: as the model does)"
    add('--second-look', action=argparse.BooleanOptionalAction, help=meaning)
    options.add_tile(parser)
    options.add_running(parser)
    parser.set_defaults(threshold=None, outline=None)


def add_threshold(parser: argparse.ArgumentParser) -> None:
    meaning = (
        "the score above which an object counts: out of 100, or a probability (default: the model's own)"
    )
    parser.add_argument('--threshold', type=float, metavar='SCORE', help=meaning)
    meaning = (
        'the probability at which objects are outlined (default: 0.5, or the threshold if that is lower)'
    )
    parser.add_argument('--outline', type=float, metavar='P', help=meaning)


def predictor_from(args: argparse.Namespace) -> 'Predictor':
    settings = args.threshold, args.min_area, args.tile, args.outline, args.second_look
    # Loading makes millions of objects that all stay, and scanning them would slow a short job.
    gc.disable()
    try:
        import_modules(args.imports)
        return mmcos.load(args.checkpoint, args.device, options.fast_from(args), *settings)
    finally:
        gc.freeze()
        atexit.register(gc.unfreeze)  # or triton lists its frozen objects as leaks
        gc.enable()
