"""Finding the photo that an annotation names, often by a path from another machine."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from mmcos.errors import MmcosError, name_some
from mmcos.folders.annotations.items import Item, Notice
from mmcos.folders.naming import IMAGE_FOLDER, split_of
from mmcos.folders.walking import data_files
from mmcos.imaging.decoding import IMAGE_SUFFIXES, UNREADABLE_SUFFIXES

# Label Studio puts this before the name of an upload.
_UPLOAD_PREFIX = re.compile(r'^[0-9a-f]{8}(-|__)')
# 'stem', 'name', 'split', or the place of a folder in a path, counted from either end.
_Trait = str | int


class Match(NamedTuple):
    path: Path
    fit: tuple[int, ...]  # the more, the better
    in_split: bool
    has_namesake: bool


class _Pool:
    """Photos, which are sorted by a trait when it is first asked for, so that namesakes cost no search."""

    def __init__(self) -> None:
        self.photos: dict[Path, dict[_Trait, str | None]] = {}
        self._by_trait: dict[_Trait, dict[str | None, _Pool]] = {}

    def having(self, trait: _Trait, value: str | None) -> '_Pool | None':
        if trait not in self._by_trait:
            pools = self._by_trait[trait] = defaultdict(_Pool)
            for path, traits in self.photos.items():
                pools[traits.get(trait)].photos[path] = traits
        return self._by_trait[trait].get(value)

    def nearest(self, steps: Iterable[tuple[_Trait, str | None]]) -> tuple['_Pool', int]:
        """The photos that have the most of these traits in turn, and how many that is."""
        pool, count = self, 0
        for step in steps:
            if (narrower := pool.having(*step)) is None:
                break
            pool, count = narrower, count + 1
        return pool, count


class Photos:
    """The images below `folder`. Folder names count towards a split from `root` down."""

    def __init__(self, root: Path, folder: Path) -> None:
        self.root, self.folder = root, folder
        self.files = data_files(folder)
        self.paths = [path for path in self.files if path.suffix.lower() in IMAGE_SUFFIXES]
        self._folder_split = cache(self._split_of_folder)
        self._all = _Pool()
        for path in self.paths:
            folders = list(map(_key, path.parts[:-1]))
            own = ('stem', _key(path.stem)), ('name', _key(path.name)), ('split', self.split(path))
            self._all.photos[path] = dict([*own, *enumerate(folders), *enumerate(folders, -len(folders))])

    def find(self, written: str, origin: Path, split: str | None) -> Match | None:
        """The image of that name whose path ends most like `written`, then the one nearest to `origin`."""
        *folders, name = path_parts(written)
        stem, suffix = os.path.splitext(name)
        stem = stem if suffix.lower() in IMAGE_SUFFIXES else name
        spellings = (stem, unquote(stem), _UPLOAD_PREFIX.sub('', unquote(stem)))
        pool = next(filter(None, (self._all.having('stem', _key(spelling)) for spelling in spellings)), None)
        has_namesake = pool is not None and len(pool.photos) > 1
        if pool and split and (has_namesake or self.split(origin)):
            # An image of another split is another image, even if it is the only one of that name.
            pool = pool.having('split', split) or pool.having('split', None)
        if pool is None:
            return None
        pool, ending = pool.nearest((-n, _key(folder)) for n, folder in enumerate(reversed(folders), 1))
        pool, same_name = pool.nearest([('name', _key(name))])
        pool, same_split = pool.nearest([('split', split)])
        pool, nearness = pool.nearest(enumerate(map(_key, origin.parts[:-1])))
        path = Path(os.path.normpath(origin.parent.joinpath(*folders, name)))
        if path not in (self._all if '..' in folders else pool).photos:
            if len(pool.photos) > 1:
                raise MmcosError(
                    f'{origin} could mean {name_some(pool.photos)}; name their folder with --images'
                )
            (path,) = pool.photos
        return Match(path, (ending, same_name, nearness), bool(same_split), has_namesake)

    def has(self, stem: str) -> bool:
        return self._all.having('stem', _key(stem)) is not None

    def is_beside(self, path: Path) -> bool:
        """Whether a photo of this file's name lies in its folder."""
        folders = path.parts[:-1]
        steps: list[tuple[_Trait, str | None]] = [('stem', _key(path.stem))]
        steps += [*enumerate(map(_key, folders)), (len(folders), None)]
        return self._all.nearest(steps)[1] == len(steps)

    def unlabelled(self, path: Path) -> Item:
        return Item(path, path, (), self.split(path))

    def unreadable(self) -> Notice:
        # A camera's raw file beside its JPEG is the same photo.
        paths = [p for p in self.files if p.suffix.lower() in UNREADABLE_SUFFIXES and not self.is_beside(p)]
        return Notice('Left out pictures of a type that cannot be read', paths)

    def below(self, folder: Path) -> list[Path]:
        pool, count = self._all.nearest(enumerate(map(_key, folder.parts)))
        return list(pool.photos) if count == len(folder.parts) else []

    def split(self, path: Path) -> str | None:
        """The split that a file's folders state."""
        return self._folder_split(path.parent)

    def _split_of_folder(self, folder: Path) -> str | None:
        top = self.root if folder.is_relative_to(self.root) else self.folder
        return _split_named(*folder.relative_to(top).parts) if folder.is_relative_to(top) else None


def path_parts(written: str) -> list[str]:
    """The names in a path from Windows, from Unix, or from Label Studio's local storage."""
    return [part for part in re.split(r'[\\/]|\?d=', written.strip()) if part not in ('', '.')] or ['']


def own_names(folders: Iterable[str]) -> list[str]:
    """The folder names that tell one batch of photos from another, as `images` and `train` do not."""
    plain = (name for name in folders if not (IMAGE_FOLDER.fullmatch(name) or _split_named(name)))
    return [_key(name) for name in plain if name != '..']


def _split_named(*folders: str) -> str | None:
    return split_of(*(re.sub(r'20\d\d$', '', name) for name in folders))  # COCO has `train2017`


def _key(name: str) -> str:
    return unicodedata.normalize('NFC', name).casefold()
