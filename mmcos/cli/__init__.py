"""The `mmcos` command. Each command's module has `add_arguments(parser)` and `run(args)`."""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence

from mmcos import __version__
from mmcos.errors import MmcosError, first_line

COMMANDS = {
    'predict': 'Segment images, folders and videos.',
    'app': 'Try models on your photos, on a page in the browser.',
    'review': "Check and correct a model's finds in the browser, and keep them as a dataset.",
    'models': 'List the built-in models, with their scores and terms.',
    'train': 'Train a model on a folder of data, or from a config.',
    'test': 'Score a model on test images.',
    'calibrate': 'Find the threshold for a rate of false alarms.',
    'export': 'Write a checkpoint as ONNX, and check it.',
    'eval': "Score any method's maps against masks.",
    'compare': 'Compare methods over datasets: tables, curves, intervals and a report.',
    'robustness': 'Score checkpoints over each degradation and level.',
    'degrade': 'Write a degraded copy of a dataset.',
    'prepare': 'Turn annotations or masks into a dataset, and split it.',
    'check-data': 'Find the faults in a dataset.',
    'configs': 'List the packaged configs, or copy one out.',
    'doctor': 'Check that this machine and its GPU can train and predict, and how fast.',
    'demo': 'Train and test a small NUN on generated images.',
}
_FULL_INSTALL = 'To get all that mmcos itself needs, run in its checkout: pip install .'
_SYSTEM_LIBRARIES = (
    'Run `apt-get install libgl1 libglib2.0-0`, or put opencv-python-headless in the place of opencv-python.'
)


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(prog='mmcos', description='Concealed object segmentation.')
    parser.add_argument('--version', action='version', version=__version__)
    commands = parser.add_subparsers(dest='command', required=True, metavar='COMMAND')
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        # Only the chosen command is imported, so that help answers at once.
        if arguments[:1] == [name]:
            return _run(name, command, arguments[1:])
    parser.parse_args(arguments)  # prints the help, the version or an error, and exits
    return 2


def _run(name: str, parser: argparse.ArgumentParser, arguments: list[str]) -> int:
    try:
        module = importlib.import_module(f'mmcos.cli.{name.replace("-", "_")}')
        module.add_arguments(parser)
        # Intermixed, so that options may stand between an optional argument and a required one.
        return module.run(parser.parse_intermixed_args(arguments)) or 0
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        message = _users_message(error)
        if message is None or os.environ.get('MMCOS_DEBUG'):
            raise
        print(f'mmcos {name}: error: {message}', file=sys.stderr)
        return 1


def _users_message(error: BaseException | None) -> str | None:
    """The message of an error that the user can fix, also where a library has wrapped it."""
    while error is not None:
        if isinstance(error, MmcosError | OSError):
            # A loader's worker re-raises with its traceback in the message.
            return str(error).rsplit('mmcos.errors.MmcosError: ', 1)[-1].strip()
        if isinstance(error, ModuleNotFoundError) and error.name and '.' not in error.name:
            return f'This needs {error.name}, which is not installed. {_FULL_INSTALL}'
        if isinstance(error, ImportError) and error.name == 'cv2' and '.so' in str(error):
            return f'OpenCV cannot load a system library ({first_line(error)}). {_SYSTEM_LIBRARIES}'
        error = error.__cause__
    return None
