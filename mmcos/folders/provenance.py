"""A dataset's record of who drew each mask. It has a line of JSON for each change, and the last line counts."""

import os
import unicodedata
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from mmcos.errors import MmcosError, name_some
from mmcos.folders.pairing import Pairing
from mmcos.folders.record import append_line, read_lines
from mmcos.log import logger

PROVENANCE = 'provenance.jsonl'
HOW_TO_CHECK = 'Once a person has checked them all, `mmcos prepare --checked` records that'
# What `predict` says of its polygons, in the files that hold them.
MODEL_LABELLED = 'Model-labelled by mmcos'
_LAYOUT = ('train', 'val', 'test', 'images', 'masks')


class Provenance(NamedTuple):
    """A mask that the record does not name was drawn by people."""

    model: str = ''  # what drew the mask, or part of it; empty if a person did
    checked: bool = False  # whether a person has looked at it and found it right
    source: str = ''  # where the photo came from

    @property
    def is_unchecked(self) -> bool:
        return bool(self.model) and self.checked is not True


BY_PEOPLE, PREDICTED = Provenance(), Provenance('mmcos predict')


def note_provenance(dataset: Path, photo: Path, provenance: Provenance) -> None:
    """Add a line for a photo below `dataset`. Do so before its mask is written, so that no mask lacks one."""
    dataset.mkdir(parents=True, exist_ok=True)
    append_line(
        dataset / PROVENANCE, {'photo': photo.relative_to(dataset).as_posix(), **provenance._asdict()}
    )


def provenance_of(files: Iterable[Path]) -> dict[Path, Provenance]:
    """What the nearest record above each photo or mask says of it, for those that one names."""
    read, found = cache(_read), {}

    @cache
    def records(folder: Path) -> list[tuple[Path, dict[str, Provenance]]]:
        real = Path(os.path.realpath(folder))
        return [(real.relative_to(top), read(top)) for top in (real, *real.parents) if read(top)]

    for path in files:
        for below, record in reversed(records(path.parent)):
            if known := record.get(_key(below / path.name)):
                found[path] = known
    return found


def set_unchecked_aside(pairing: Pairing) -> None:
    """A score against a model's labels says only how well two models agree."""
    known = provenance_of(path for pair in pairing.pairs for path in (pair.image, *pair.masks))
    aside = {path for path, provenance in known.items() if provenance.is_unchecked}
    pairing.unchecked = [pair for pair in pairing.pairs if aside & {pair.image, *pair.masks}]
    pairing.pairs = [pair for pair in pairing.pairs if not aside & {pair.image, *pair.masks}]


def announce_unchecked(pairings: Collection[Pairing]) -> None:
    """Name what was set aside, and refuse test sets that hold nothing else."""
    if photos := [pair.image for pairing in pairings for pair in pairing.unchecked]:
        cause = f'a model drew their masks, and {PROVENANCE} says that nobody has checked them'
        if not any(pairing.pairs for pairing in pairings):
            raise MmcosError(
                f'These images cannot test a model, as {cause}: {name_some(photos)}. {HOW_TO_CHECK}.'
            )
        logger.warning(f'{len(photos):,} images are left out, as {cause}: {name_some(photos)}.')


def _read(folder: Path) -> dict[str, Provenance]:
    record = {}
    for _, line in read_lines(folder / PROVENANCE):
        with suppress(KeyError, TypeError, ValueError):  # another program's file of the same name
            fields = dict(line)
            record[_key(Path(fields['photo']))] = Provenance(*(fields[name] for name in Provenance._fields))
    return record


def _key(path: Path) -> str:
    """A photo and its mask have one, which stays the same if they are moved to another split."""
    return unicodedata.normalize(
        'NFC', '/'.join([*(p for p in path.parts[:-1] if p not in _LAYOUT), path.stem])
    )
