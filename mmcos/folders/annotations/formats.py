"""Label files: reading their text, and telling what kind they are."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from mmcos.errors import MmcosError, first_line
from mmcos.folders.walking import data_files, walk

VOC_MASKS = 'SegmentationClass'
# Each format's file type, and what its files hold. Where a folder has several formats, the first is read.
_MARKS = {
    'labelme': ('.json', ['"shapes"', '"imagePath"']),
    'CVAT XML': ('.xml', [r'<annotations[\s>]', r'<image\s']),
    'Label Studio JSON': ('.json', [r'\A\s*\[', '"annotations"', '"from_name"', '"to_name"']),
    'COCO': ('.json', ['"images"', '"annotations"', '"categories"']),
    'YOLO': ('.txt', [r'\A\s*\d+(\.0*)?([ \t]+-?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?){4}']),
    'CVAT video XML': ('.xml', [r'<annotations[\s>]', r'<track\s']),
    'VOC XML': ('.xml', [r'<annotation[\s>]', '<bndbox>|<size>']),
}


@dataclass(frozen=True)
class Export:
    """The files of a folder, whatever their type, each with its format if it has one."""

    files: dict[Path, str | None]

    @classmethod
    def at(cls, place: Path) -> 'Export':
        # Our own `objects.json` holds labels only where its folder is the one that was named.
        files = [place] if place.is_file() else [*next(walk(place))[2], *data_files(place)]
        return cls({path: _format_of(path) for path in dict.fromkeys(files)})

    @property
    def format(self) -> str | None:
        present = set(self.files.values())
        return next((name for name in ('VOC', *_MARKS) if name in present), None)

    def of(self, name: str) -> list[Path]:
        return [path for path, found in self.files.items() if found == name]


def annotation_format(root: str | Path) -> str | None:
    """The name of the format that a folder's annotations are in, or None if it has none."""
    return Export.at(Path(root)).format if Path(root).is_dir() else None


def read_text(path: Path, errors: str = 'strict') -> str:
    """UTF-8, or the UTF-16 or UTF-32 that the file's first bytes announce."""
    with malformed(path):
        data = path.read_bytes()
        return data.decode(json.detect_encoding(data), errors)


@contextmanager
def malformed(path: Path) -> Iterator[None]:
    """What goes wrong while annotations are parsed or drawn is a fault in their file."""
    try:
        yield
    except UnicodeDecodeError as error:
        line = error.object.count(b'\n', 0, error.start) + 1
        raise MmcosError(
            f'{path} is not {error.encoding.upper()} text in line {line:,}; save it with the encoding UTF-8'
        ) from error
    except KeyError as error:
        raise MmcosError(f'{path} cannot be read: it lacks {error}') from error
    except (AttributeError, IndexError, OSError, OverflowError, SyntaxError, TypeError, ValueError) as error:
        raise MmcosError(f'{path} cannot be read: {first_line(error)}') from error


def _format_of(path: Path) -> str | None:
    suffix = path.suffix.lower()
    if suffix == '.png' and VOC_MASKS in path.parts[:-1]:
        return 'VOC'
    candidates = {name: marks for name, (own, marks) in _MARKS.items() if own == suffix}
    if not candidates or not path.is_file():
        return None
    # Only a file that turns out to hold labels has to decode.
    text = read_text(path, errors='replace')
    return next((name for name, marks in candidates.items() if all(re.search(m, text) for m in marks)), None)
