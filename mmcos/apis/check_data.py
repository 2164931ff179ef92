"""Decode a whole dataset and report what is wrong with it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from mmcos.errors import MmcosError
from mmcos.folders.layouts import NoDataError, find_sets, is_undivided, notices
from mmcos.folders.lookalikes import lookalikes, thumbnail
from mmcos.folders.pairing import Pair, Pairing
from mmcos.imaging import checking
from mmcos.imaging.contact_sheet import arrange, draw_tile
from mmcos.imaging.reading import read_image
from mmcos.imaging.writing import write_image
from mmcos.parallel import map_files

_SHEET_TILES = 48


@dataclass
class Report:
    sets: list[str] = field(default_factory=list)  # a line for each
    faults: list[str] = field(default_factory=list)  # these stop a run
    notices: list[str] = field(default_factory=list)  # these do not
    sheet: Path | None = None


@dataclass(frozen=True)
class _Seen:
    pair: Pair
    split: str
    headers: checking.Headers
    cover: float  # the foreground's share of the image
    thumbnail: np.ndarray


def check_data(root: str | Path, task: str = 'custom', sheet: str | Path | None = None) -> Report:
    """Check every pair that training or testing would use. With `sheet`, draw a sample of them there."""
    report = Report()
    splits = _find_splits(Path(root), task, report)
    if sheet is not None:
        _refuse_among_data(Path(sheet), (pairing for sets in splits.values() for pairing in sets.values()))
    seen: list[_Seen] = []
    tiles = []
    per_set = max(2, _SHEET_TILES // sum(map(len, splits.values())))
    for split, sets in splits.items():
        scribble = (task, split) == ('scribble', 'train')
        for name, pairing in sets.items():
            sound = _check_set(name, split, pairing, scribble, report)
            seen += sound
            shown = min(per_set, len(sound)) if sheet is not None else 0
            for index in np.linspace(0, len(sound) - 1, shown, dtype=int):
                pair = sound[index].pair
                mask = checking.read_foreground(pair, scribble)
                tiles.append(draw_tile(read_image(pair.image), mask, (f'{name} ({split})', pair.name)))
    report.notices += checking.rotation_notices({item.pair.image: item.headers for item in seen})
    report.notices += _copies(seen)
    if sheet is not None and tiles:
        report.sheet = Path(sheet)
        write_image(sheet, arrange(tiles))
    return report


def _find_splits(root: Path, task: str, report: Report) -> dict[str, dict[str, Pairing]]:
    splits, absent = {}, []
    undivided = is_undivided(root, task)
    for split in ('train',) if undivided else ('train', 'test'):
        try:
            sets = find_sets(root, task, split)
        except NoDataError as error:
            absent.append(error)
            report.notices.append(f'There is no {split} data.')
            continue
        splits['undivided' if undivided else split] = sets
        # Spare masks are listed below, each by name.
        plain = {name: Pairing(pairing.pairs) for name, pairing in sets.items()}
        report.notices += [line for line in notices(root, task, split, plain) if line not in report.notices]
    if not splits:
        raise absent[-1] if task == 'defect' else absent[0]
    return splits


def _refuse_among_data(sheet: Path, pairings: Iterable[Pairing]) -> None:
    pairs = (pair for pairing in pairings for pair in pairing.pairs)
    folders = {path.parent for pair in pairs for path in (pair.image, pair.mask, pair.clean) if path}
    if sheet.parent.resolve() in {folder.resolve() for folder in folders}:
        raise MmcosError(f'the contact sheet {sheet} would lie among the data; name another folder')


def _check_set(name: str, split: str, pairing: Pairing, scribble: bool, report: Report) -> list[_Seen]:
    results = list(map_files(partial(_check_pair, split=split, scribble=scribble), pairing.pairs, name))
    sound = [result for result in results if isinstance(result, _Seen)]
    empty = [item.pair for item in sound if item.cover == 0]
    report.faults += map(checking.orphan_fault, pairing.orphans)
    report.faults += [str(result) for result in results if isinstance(result, MmcosError)]
    report.notices += [f'Mask with no image: {path}' for path in pairing.spare_masks]
    if empty and len(empty) == len(results):
        report.faults.append(checking.no_foreground_fault(name, empty))
    else:
        report.notices += [f'Empty mask: {pair.mask}' for pair in empty]
    line = f'{name} ({split}): {len(pairing.pairs):,} pairs'
    if covers := [item.cover for item in sound if item.cover > 0]:
        line += f', {len(empty):,} empty, median foreground {np.median(covers):.1%}'
        if np.median(covers) > 0.5:
            report.notices.append(f'{name}: most masks are mostly foreground; are they inverted?')
    report.sets.append(line)
    return sound


def _check_pair(pair: Pair, split: str, scribble: bool) -> _Seen:
    headers = checking.check_headers(pair)
    if pair.clean is not None:
        read_image(pair.clean)
    cover = np.count_nonzero(checking.read_foreground(pair, scribble)) / headers.pixels
    return _Seen(pair, split, headers, cover, thumbnail(read_image(pair.image)))


def _copies(seen: list[_Seen]) -> list[str]:
    split_of = {item.pair.image: item.split for item in seen}
    groups = checking.identical_images({item.pair.image: item.headers for item in seen})
    lines, named = [], set()
    for group in groups:
        leaks = len({split_of[path] for path in group}) > 1
        lines.append(f'{"In both train and test" if leaks else "Duplicates"}: {" = ".join(map(str, group))}')
        named.update(group if leaks else [])
    train = [item for item in seen if item.split == 'train']
    test = [item for item in seen if item.split == 'test' and item.pair.image not in named]
    for known, query in lookalikes([item.thumbnail for item in train], [item.thumbnail for item in test]):
        lines.append(f'In both train and test: {train[known].pair.image} looks like {test[query].pair.image}')
    return lines
