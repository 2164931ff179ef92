import argparse

from mmcos.checkpoints.builtin import builtin_models, card_opening, model_card


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('name', nargs='?', help='print the whole card of this model')


def run(args: argparse.Namespace) -> None:
    if args.name:
        print(model_card(args.name))
    else:
        print(*map(card_opening, builtin_models()), sep='\n')
        print('`mmcos models NAME` prints the whole card: data, recipe, scores and limits.')
