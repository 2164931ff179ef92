import argparse
from functools import partial
from pathlib import Path

from mmcos.cli import app, deciding


def add_arguments(parser: argparse.ArgumentParser) -> None:
    deciding.add_model(parser)
    parser.add_argument('photos', type=Path, metavar='PHOTOS', help='a folder, with its subfolders')
    meaning = 'gets a photo and its mask for each decision. Run again, the review goes on where it stopped'
    parser.add_argument('--out', required=True, type=Path, metavar='DATASET', help=meaning)
    app.add_port(parser)
    deciding.add_threshold(parser)


def run(args: argparse.Namespace) -> None:
    from mmcos.app.review import review

    load = partial(deciding.predictor_from, args)
    review(args.checkpoint, load, args.photos, args.out, args.port, args.device)
