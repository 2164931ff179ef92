import argparse
from pathlib import Path

from mmcos.cli import options
from mmcos.errors import MmcosError
from mmcos.log import is_first_process


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add('config', nargs='?', help="a config file or a packaged config's name (default: the checkpoint's own)")
    add('checkpoint', help="a checkpoint, or a built-in model's name")
    options.add_config(parser)
    add('--out', metavar='DIR', help='write the maps, as DIR/DATASET/NAME.png')
    add('--show-dir', metavar='DIR', help="draw input, restored image, each stage's maps and truth")
    add('--show', action='store_true', help='show those pictures in a window')
    add('--wait-time', type=float, default=2, metavar='SECONDS', help='between pictures shown')
    add('--tta', action='store_true', help='average over flips and scales')
    add(
        '--group',
        metavar='REGEX',
        help="score apart the files in whose names it finds the same, as '^[^_]+' (default: each subfolder)",
    )
    add(
        '--worst',
        type=options.positive,
        default=10,
        metavar='N',
        help='mistakes shown of each kind (default: 10)',
    )
    options.add_keep_trained(parser)


def run(args: argparse.Namespace) -> None:
    from mmcos.apis.run_config import load_config, own_config
    from mmcos.apis.test import test
    from mmcos.reports import score_table
    from mmcos.reports.runs import TEST_FILES

    changes, data = options.changes_from(args)
    if args.config:
        cfg = load_config(args.config, changes, args.work_dir, **data)
    elif args.data_root:
        work_dir = args.work_dir or Path('work_dirs', options.model_name(Path(args.checkpoint)))
        cfg = own_config(args.checkpoint, changes, work_dir, **data)
    else:
        raise MmcosError(
            'Give the data as `mmcos test CHECKPOINT --data-root DIR`, or a config before the checkpoint.'
        )
    options.set_running(cfg, args)
    if args.show:
        cfg.default_hooks.visualization = dict(
            type='PictureHook', draw=True, show=True, wait_time=args.wait_time
        )
    scores = test(
        cfg,
        args.checkpoint,
        args.out,
        args.show_dir,
        args.tta,
        args.keep_trained,
        group=args.group,
        worst=args.worst,
    )
    if is_first_process():
        print(f'{score_table(scores)}\nAll measures are in {Path(cfg.work_dir, "metrics.json")}.')
        page, images, groups = TEST_FILES
        print(f"Beside it are each image's scores in {images}, and each group's in {groups}.")
        print(f'To see the mistakes, open {Path(cfg.work_dir, page)}.')
        for kind, folder in (('maps', args.out), ('pictures', args.show_dir)):
            if folder:
                print(f'The {kind} are in {folder}.')
