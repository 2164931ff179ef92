import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('--device', help='cpu, cuda, cuda:N or mps (default: a CUDA GPU if there is one)')
    parser.add_argument('--compile', action='store_true', help='also try compiling, which takes minutes')


def run(args: argparse.Namespace) -> None:
    from mmcos.apis.doctor import doctor

    doctor(args.device, 'compile' if args.compile else True)
