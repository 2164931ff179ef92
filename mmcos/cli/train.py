import argparse
from pathlib import Path

from mmcos.cli import options
from mmcos.errors import MmcosError
from mmcos.log import is_first_process
from mmcos.runs import RunData


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        'config',
        nargs='?',
        help="a config file or a packaged config's name (default: one that suits --data-root)",
    )
    options.add_config(parser)
    add('--load-from', metavar='MODEL', help="start from a checkpoint's or a built-in model's weights")
    add('--minutes', type=float, metavar='N', help='take as many steps as this machine manages in that time')
    add('--teacher', metavar='MODEL', help="also learn from this model's maps")
    meaning = 'a folder of photos with no masks, for the teacher to label; may be repeated'
    add('--unlabelled', action='append', metavar='DIR', help=meaning)
    add('--resume', action='store_true', help='go on from the newest checkpoint in the work folder')
    seeds = parser.add_mutually_exclusive_group()
    seeds.add_argument('--seed', type=int, metavar='N', help='default: 0')
    seeds.add_argument(
        '--seeds', type=int, nargs='+', metavar='N', help='train and test each, in seed_N of the work folder'
    )
    add('--amp', action='store_true', help="mmengine's fp16 training, on a GPU, in place of the fast path")


def run(args: argparse.Namespace) -> None:
    from mmcos.apis.run_config import choose_recipe, load_config
    from mmcos.apis.train import train, train_seeds

    if not (args.config or args.data_root):
        raise MmcosError('Give --data-root DIR, a config, or both.')
    changes, data = options.changes_from(args)
    flags = {name: getattr(args, name) for name in ('load_from', 'minutes', 'teacher', 'unlabelled')}
    flags['randomness.seed'] = args.seed
    changes.update({key: value for key, value in flags.items() if value is not None})
    run_data = RunData()
    if args.config:
        cfg = load_config(args.config, changes, args.work_dir, **data)
    else:
        cfg = choose_recipe(Path(args.data_root), changes, args.work_dir, args.device, run_data, **data)
    options.set_running(cfg, args)
    if args.amp:
        from mmcos.nn.devices import choose_device

        if choose_device(cfg.get('device')).type == 'cuda':
            cfg.optim_wrapper.update(type='AmpOptimWrapper', loss_scale='dynamic')
    if args.seeds:
        from mmcos.reports import score_table

        table = score_table(train_seeds(cfg, args.seeds, run_data))
        result = f'{table}\nThe runs are in {cfg.work_dir}, which `mmcos compare` takes as one method.'
    else:
        model = train(cfg, args.resume, run_data)
        result = f'The model is {model}. See the curves with: tensorboard --logdir {cfg.work_dir}'
    if is_first_process():
        print(result)
