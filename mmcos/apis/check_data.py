"""Decode a whole dataset and report what is wrong with it."""

from collections import defaultdict
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from mmcos.errors import name_some
from mmcos.folders.checking import check_set, notices, unused_notices
from mmcos.folders.content import spread
from mmcos.folders.copies import copy_groups
from mmcos.folders.layouts import DataFolder, NoDataError
from mmcos.folders.looks import Look, look_at
from mmcos.folders.measuring import Measured
from mmcos.folders.outputs import guard
from mmcos.folders.pairing import Pairing, read_truth
from mmcos.folders.provenance import BY_PEOPLE, provenance_of
from mmcos.imaging.reading import read_image
from mmcos.imaging.sheets import Tile, draw_sheet, marked
from mmcos.imaging.writing import write_image

_SHEET_TILES, _SHEET_COLUMNS, _TILE_SIDE = 48, 8, 192


@dataclass
class Report:
    sets: list[str] = field(default_factory=list)  # a line for each
    faults: list[str] = field(default_factory=list)  # these stop a run
    notices: list[str] = field(default_factory=list)  # these do not
    sheet: Path | None = None


def check_data(root: str | Path, task: str = 'custom', sheet: str | Path | None = None) -> Report:
    """Check every pair that training or testing would use. With `sheet`, draw a sample of them there."""
    data, report = DataFolder(root, task), Report()
    splits = _find_splits(data, report)
    with nullcontext() if sheet is None else _guard(Path(sheet), splits):
        seen: dict[Path, tuple[str, Look]] = {}
        tiles = []
        per_set = 0 if sheet is None else max(2, _SHEET_TILES // sum(map(len, splits.values())))
        for split, sets in splits.items():
            for name, pairing in sets.items():
                found, title = check_set(data, name, pairing, split, whole=True), f'{name} ({split})'
                report.faults += found.faults
                report.notices += found.notices
                report.sets.append(f'{title}: {len(pairing.pairs):,} pairs{_summary(found.measured)}')
                if empty := [one.pair.masks[0] for one in found.measured if one.pair.masks and not one.cover]:
                    report.notices.append(f'{title}: empty masks count as no object: {name_some(empty)}.')
                pairs, scribble = [one.pair for one in found.measured], data.has_scribbles(split)
                seen.update(
                    (pair.image, (split, look)) for pair, look in zip(pairs, look_at(pairs, scribble))
                )
                for pair in spread(pairs, per_set):
                    mask = read_truth(pair, scribble) == 1
                    tiles.append(Tile(marked(read_image(pair.image), mask, _TILE_SIDE), (title, pair.name)))
        report.notices += _copies(seen)
        if sheet is not None and tiles:
            report.sheet = Path(sheet)
            rows = [tiles[start : start + _SHEET_COLUMNS] for start in range(0, len(tiles), _SHEET_COLUMNS)]
            write_image(sheet, draw_sheet(rows, _TILE_SIDE))
    return report


def _find_splits(data: DataFolder, report: Report) -> dict[str, dict[str, Pairing]]:
    splits, absent = {}, []
    undivided = data.is_undivided() and not data.has_scribbles('train')
    for split in ('train',) if undivided else ('train', 'val', 'test'):
        try:
            if sets := data.pairings(split):
                splits['undivided' if undivided else split] = sets
                report.notices += notices(data.root, data.task, split, sets)
        except NoDataError as error:
            absent.append(error)
            report.notices.append(f'There is no {split} data.')
    if not splits:
        raise absent[-1] if data.task == 'defect' else absent[0]
    known = provenance_of(data.survey.below[data.root])
    photos = (
        p.image for sets in splits.values() for one in sets.values() for p in (*one.pairs, *one.unchecked)
    )
    if unchecked := [photo for photo in photos if known.get(photo, BY_PEOPLE).is_unchecked]:
        what = 'masks were drawn by a model, and test no model until a person has checked them'
        report.notices.append(f'{len(unchecked):,} {what}: {name_some(unchecked)}.')
    report.notices += unused_notices(data)
    return splits


def _guard(sheet: Path, splits: dict[str, dict[str, Pairing]]) -> AbstractContextManager[object]:
    pairs = (pair for sets in splits.values() for pairing in sets.values() for pair in pairing.pairs)
    files = {path for pair in pairs for path in (pair.image, *pair.masks, pair.clean) if path}
    # The sheet may lie below a folder of pairs, as the default does for `check-data .`, but not in one.
    folders = {
        folder for folder in {path.parent for path in files} if folder.resolve() == sheet.parent.resolve()
    }
    return guard(sheet.parent, [sheet], [*folders, *files])


def _summary(measured: list[Measured]) -> str:
    covers = [item.cover for item in measured if item.cover]
    return (
        f', {len(measured) - len(covers):,} empty, median foreground {np.median(covers):.1%}'
        if covers
        else ''
    )


def _copies(seen: dict[Path, tuple[str, Look]]) -> list[str]:
    split_of, groups = {path: split for path, (split, _) in seen.items()}, defaultdict(list)
    for path, group in zip(seen, copy_groups([look for _, look in seen.values()])):
        groups[group].append(path)
    kinds = defaultdict(list)
    for paths in groups.values():
        examples = {split_of[path]: path for path in paths}
        if len(examples) > 1:
            kinds[f'In both {" and ".join(examples)}'].append(' = '.join(map(str, examples.values())))
        elif len(paths) > 1:
            kinds[f'Copies within {split_of[paths[0]]}'].append(' = '.join(map(str, paths[:2])))
    return [f'{kind}: {name_some(found, 5)}.' for kind, found in kinds.items()]
