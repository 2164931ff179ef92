import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('checkpoint')
    parser.add_argument('file', metavar='FILE.onnx')


def run(args: argparse.Namespace) -> None:
    from mmcos.apis.export import export

    print('Exporting and checking; this can take a few minutes.', flush=True)
    (height, width), difference = export(args.checkpoint, args.file)
    print(f'Wrote {args.file}. Its input is uint8 RGB (batch, {height}, {width}, 3).')
    print(f'onnxruntime is within {difference:.1e} of torch.')
