"""A new dataset's folder: its pairs, its record and its notices."""

import re
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from mmcos.errors import MmcosError, name_some
from mmcos.folders.annotations.items import Item, Notice
from mmcos.folders.annotations.splitting import SPLITS
from mmcos.folders.naming import IMAGE_FOLDER
from mmcos.folders.provenance import BY_PEOPLE, PROVENANCE, note_provenance
from mmcos.folders.staging import staging
from mmcos.folders.walking import is_hidden
from mmcos.log import logger, printable

# A notice names a few files. Where it has more, this file in the dataset names them all.
NOTICES, _SHOWN = 'notices.txt', 3


@contextmanager
def new_dataset(target: Path) -> Iterator[Path]:
    """A hidden folder in `target`, whose splits move into view once all are whole."""
    with staging(target) as stage:
        if any(not is_hidden(path.name) for path in target.iterdir()):
            raise MmcosError(f'{target} is not an empty folder; name a new one')
        yield stage
        # `train` comes last, as nothing can take the folder for whole without it.
        for name in (NOTICES, PROVENANCE, *reversed(SPLITS)):
            if (stage / name).exists():
                (stage / name).rename(target / name)


def announce(notices: Sequence[Notice], stage: Path, target: Path) -> None:
    lines = []
    for notice in (notice for notice in notices if notice.names):
        cure = f' {notice.cure}.' if notice.cure else ''
        logger.warning(
            f'{notice.what}, {len(notice.names):,} in all: {name_some(notice.names, _SHOWN)}.{cure}'
        )
        lines += [f'{notice.what}.{cure}', *(f'  {name}' for name in notice.names), '']
    if any(len(notice.names) > _SHOWN for notice in notices):
        (stage / NOTICES).write_text('\n'.join(map(printable, lines)), encoding='utf-8')
        logger.warning(f'{target / NOTICES} will name all these files.')


def store(items: Sequence[Item], masks: Sequence[Path], splits: Sequence[str], stage: Path) -> None:
    for item, mask, split, name in zip(items, masks, splits, _flat_names(items)):
        for kind, file, put in (
            ('images', item.image, shutil.copyfile),
            ('clean', item.clean, shutil.copyfile),
            ('masks', mask, shutil.move),
        ):
            if file:
                (stage / split / kind).mkdir(parents=True, exist_ok=True)
                put(file, stage / split / kind / (name + file.suffix))
        if item.provenance != BY_PEOPLE:
            note_provenance(stage, stage / split / 'images' / (name + item.image.suffix), item.provenance)


def _flat_names(items: Sequence[Item]) -> list[str]:
    """Each photo's own name. One that others share gets its folder's name before it, and then a number."""
    stems = Counter(item.image.stem.casefold() for item in items)
    names: dict[str, str] = {}
    numbers: Counter[str] = Counter()
    for item in items:
        path = item.image
        name = base = path.stem
        if stems[name.casefold()] > 1:
            folders = [part for part in path.parts[:-1] if not IMAGE_FOLDER.fullmatch(part)]
            name = base = re.sub(r'^\W+', '', '_'.join([*folders[-1:], path.stem]))
        while name.casefold() in names:
            numbers[base] += 1
            name = f'{base}_{numbers[base] + 1}'
        names[name.casefold()] = name
    return list(names.values())
