"""Finding the photo that an annotation names, often by a path from another machine."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from urllib.parse import unquote

from mmcos.errors import MmcosError, name_some
from mmcos.folders.annotations.items import Item
from mmcos.folders.content import holds_masks
from mmcos.folders.naming import split_of
from mmcos.folders.walking import data_files
from mmcos.imaging.decoding import IMAGE_SUFFIXES, JPEG_SUFFIXES, UNREADABLE_SUFFIXES

# Label Studio puts this before the name of an upload.
_UPLOAD_PREFIX = re.compile(r'^[0-9a-f]{8}(-|__)')


class Photos:
    """The images below `folder`. Folder names count towards a split from `root` down."""

    def __init__(self, root: Path, folder: Path) -> None:
        self.root, self.folder = root, folder
        files = data_files(folder)
        self.paths = [path for path in files if path.suffix.lower() in IMAGE_SUFFIXES]
        self._by_stem = defaultdict(list)
        for path in self.paths:
            self._by_stem[_key(path.stem)].append(path)
        # A camera's raw file beside its JPEG is the same photo.
        self.unreadable = [p for p in files if p.suffix.lower() in UNREADABLE_SUFFIXES and not self.beside(p)]

    def find(self, written: str, origin: Path, split: str | None = None) -> Path | None:
        """The image of that name whose path ends most like `written`, then the one nearest to `origin`."""
        parts = path_parts(written)
        stem = (
            os.path.splitext(parts[-1])[0] if Path(parts[-1]).suffix.lower() in IMAGE_SUFFIXES else parts[-1]
        )
        spellings = (stem, unquote(stem), _UPLOAD_PREFIX.sub('', unquote(stem)))
        found = next(filter(None, (self._by_stem.get(_key(spelling)) for spelling in spellings)), [])
        # An image of another split is another image, even if it is the only one of that name.
        found = [path for path in found if not split or self.split(path) in (split, None)] or [
            path for path in found if len(found) == 1 and self.split(origin) is None
        ]

        def rank(path: Path) -> tuple[bool, int, bool, int]:
            return (
                _key(path.name) == _key(parts[-1]),
                _shared(path.parts[-2::-1], parts[-2::-1]),
                self.split(path) == split,
                _shared(path.parts[:-1], origin.parts[:-1]),
            )

        top = max(map(rank, found), default=None)
        best = [path for path in found if rank(path) == top]
        if len(best) > 1:
            raise MmcosError(f'{origin} could mean {name_some(best)}; name their folder with --images')
        return best[0] if best else None

    def beside(self, origin: Path) -> list[Path]:
        return [path for path in self._by_stem.get(_key(origin.stem), []) if path.parent == origin.parent]

    def split(self, path: Path) -> str | None:
        """The split that a file's folders state: `train`, or COCO's `train2017`."""
        top = self.root if path.is_relative_to(self.root) else self.folder
        folders = path.relative_to(top).parts[:-1] if path.is_relative_to(top) else ()
        return split_of(*(re.sub(r'20\d\d$', '', name) for name in folders))

    def others(self, items: Iterable[Item]) -> list[Item]:
        """The photos that these items leave out. Masks that an earlier conversion left are no photos."""
        used = {item.image.resolve() for item in items}
        kinds = defaultdict(list)
        for path in self.paths:
            if path.resolve() not in used:
                kinds[path.parent, path.suffix].append(path)
        photos = (
            paths for (_, suffix), paths in kinds.items() if suffix in JPEG_SUFFIXES or not holds_masks(paths)
        )
        return [Item(path, path, (), self.split(path)) for paths in photos for path in paths]


def path_parts(written: str) -> list[str]:
    """The names in a path from Windows, from Unix, or from Label Studio's local storage."""
    return [part for part in re.split(r'[\\/]|\?d=', written.strip()) if part not in ('', '.')] or ['']


def _key(name: str) -> str:
    return unicodedata.normalize('NFC', name).casefold()


def _shared(first: Sequence[str], second: Sequence[str]) -> int:
    """How many names two paths begin with in common."""
    return next((n for n, (a, b) in enumerate(zip(first, second)) if a != b), min(len(first), len(second)))
