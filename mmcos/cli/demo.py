import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('--work-dir', type=Path, default=Path('work_dirs/demo'), metavar='DIR')


def run(args: argparse.Namespace) -> None:
    from mmcos.apis.run_config import load_config
    from mmcos.apis.test import test
    from mmcos.apis.train import train
    from mmcos.imaging.synthetic import write_camouflage_set
    from mmcos.reports import score_table

    data, pictures = args.work_dir / 'generated', args.work_dir / 'pictures'
    write_camouflage_set(data, train=600, test=40, size=96, seed=0)
    cfg = load_config('nun_tiny_demo', work_dir=args.work_dir, data_root=str(data))
    model = train(cfg)
    print(f'\n{score_table(test(cfg, model, show_dir=pictures))}')
    print(
        f'The model is {model}, the scores are in {args.work_dir / "metrics.json"}, and the pictures in {pictures}.'
    )
