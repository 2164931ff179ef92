import argparse

from mmcos.cli import options
from mmcos.log import is_first_process


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_config(parser)
    parser.add_argument(
        '--resume', action='store_true', help='go on from the newest checkpoint in the work folder'
    )
    parser.add_argument(
        '--amp', action='store_true', help="mmengine's fp16 training on a GPU; bf16 on a CPU that has it"
    )


def run(args: argparse.Namespace) -> None:
    from mmcos.apis.train import train

    cfg = options.config_from(args)
    if args.amp:
        import torch

        if torch.cuda.is_available():
            cfg.optim_wrapper.update(type='AmpOptimWrapper', loss_scale='dynamic')
    model = train(cfg, args.resume)
    if is_first_process():
        print(f'The model is {model}. See the curves with: tensorboard --logdir {cfg.work_dir}')
