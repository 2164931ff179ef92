"""Writing users' names into Markdown, CSV and LaTeX so that they stay text."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from mmcos.files import atomic_path
from mmcos.log import printable

# An underscore inside a word is not emphasis, so `s_measure` stays readable in the source.
_MARKDOWN_SPECIALS = re.compile(r'[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])')
_LATEX_SPECIALS = str.maketrans(
    {character: f'\\{character}' for character in '&%$#_{}'}
    | {character: f'{{{character}}}' for character in '[]*'}  # These would extend a row's `\\`.
    | {
        '\\': r'\textbackslash{}',
        '~': r'\textasciitilde{}',
        '^': r'\textasciicircum{}',
        '<': r'\textless{}',
        '>': r'\textgreater{}',
        '|': r'\textbar{}',
    }
)


def escape_markdown(text: str) -> str:
    return _MARKDOWN_SPECIALS.sub(r'\\\g<0>', printable(text))


def escape_latex(text: str) -> str:
    return printable(text).translate(_LATEX_SPECIALS)


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int = 1) -> str:
    """Cells are already escaped. Those after the first `text_columns` are aligned right."""
    table = [header, *rows]
    widths = [max(3, *map(len, column)) for column in zip(*table)]
    rule = ['-' * (width - 1) + ('-' if i < text_columns else ':') for i, width in enumerate(widths)]
    lines = []
    for row in (header, rule, *table[1:]):
        cells = [
            (str.ljust if i < text_columns else str.rjust)(cell, widths[i]) for i, cell in enumerate(row)
        ]
        lines.append(f'| {" | ".join(cells)} |\n')
    return ''.join(lines)


@contextmanager
def csv_rows(path: Path) -> Iterator[Callable[[Iterable[object]], None]]:
    """Yield a function that writes one row. The file appears when the block succeeds."""
    with atomic_path(path) as partial, partial.open('w', newline='', encoding='utf-8') as file:
        writer = csv.writer(file)
        yield lambda row: writer.writerow(map(_csv_cell, row))


def write_csv(path: Path, rows: Iterable[Iterable[object]]) -> Path:
    with csv_rows(path) as write:
        for row in rows:
            write(row)
    return path


def write_text(path: Path, text: str) -> Path:
    return write_bytes(path, text.encode())


def write_bytes(path: Path, content: bytes) -> Path:
    with atomic_path(path) as partial:
        partial.write_bytes(content)
    return path


def _csv_cell(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    # A spreadsheet would run these as formulas.
    return ("'" if cell.lstrip().startswith(('=', '+', '-', '@')) else '') + printable(cell)
