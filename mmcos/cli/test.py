import argparse
from pathlib import Path

from mmcos.cli import options
from mmcos.log import is_first_process


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_config(parser)
    parser.add_argument('checkpoint')
    parser.add_argument('--out', metavar='DIR', help='write the maps, as DIR/DATASET/NAME.png')
    parser.add_argument(
        '--show-dir', metavar='DIR', help="draw input, restored image, each stage's mask and truth"
    )
    parser.add_argument('--show', action='store_true', help='show those pictures in a window')
    parser.add_argument(
        '--wait-time', type=float, default=2, metavar='SECONDS', help='between pictures shown'
    )
    parser.add_argument('--tta', action='store_true', help='average over flips and scales')


def run(args: argparse.Namespace) -> None:
    from mmcos.apis.test import score_table, test

    cfg = options.config_from(args)
    if args.show:
        cfg.default_hooks.visualization = dict(
            type='PictureHook', draw=True, show=True, wait_time=args.wait_time
        )
    scores = test(cfg, args.checkpoint, args.out, args.show_dir, args.tta)
    if is_first_process():
        print(f'\n{score_table(scores)}\nAll measures are in {Path(cfg.work_dir, "metrics.json")}.')
        for kind, folder in (('maps', args.out), ('pictures', args.show_dir)):
            if folder:
                print(f'The {kind} are in {folder}.')
