"""The one way in which mmcos tells its user something. News goes to stdout, and notices go to stderr."""

import logging
import re
import sys

from tqdm import tqdm

from mmcos.parallel import rank_and_count


def is_first_process() -> bool:
    """Whether this process speaks for a run. It is known before torch is imported."""
    return rank_and_count()[0] == 0


def printable(text: str) -> str:
    """One line that UTF-8 can hold: a file name may have line breaks, or bytes that did not decode."""
    return re.sub(r'[\x00-\x1f\x7f\ud800-\udfff]', '\ufffd', text)


class _Console(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if is_first_process():
            prefix, stream = (
                ('Notice: ', sys.stderr) if record.levelno >= logging.WARNING else ('', sys.stdout)
            )
            tqdm.write(prefix + printable(record.getMessage()), stream)  # above any progress bar
            stream.flush()


logger = logging.getLogger('mmcos')
logger.addHandler(_Console())
logger.setLevel(logging.INFO)
logger.propagate = False
