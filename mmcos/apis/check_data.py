"""Decode a whole dataset and report what is wrong with it."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from mmcos.errors import name_some
from mmcos.folders.checking import Measured, check_set, notices, unused_notices
from mmcos.folders.content import spread
from mmcos.folders.copies import copy_groups, fingerprints
from mmcos.folders.layouts import DataFolder, NoDataError
from mmcos.folders.outputs import Results
from mmcos.folders.pairing import Pairing, read_truth
from mmcos.imaging.contact_sheet import arrange, draw_tile
from mmcos.imaging.reading import read_image
from mmcos.imaging.writing import write_image

_SHEET_TILES = 48


@dataclass
class Report:
    sets: list[str] = field(default_factory=list)  # a line for each
    faults: list[str] = field(default_factory=list)  # these stop a run
    notices: list[str] = field(default_factory=list)  # these do not
    sheet: Path | None = None


def check_data(root: str | Path, task: str = 'custom', sheet: str | Path | None = None) -> Report:
    """Check every pair that training or testing would use. With `sheet`, draw a sample of them there."""
    report = Report()
    splits = _find_splits(DataFolder(root, task), report)
    results = None if sheet is None else _guard(Path(sheet), splits)
    split_of: dict[Path, str] = {}
    tiles = []
    per_set = max(2, _SHEET_TILES // sum(map(len, splits.values()))) if results else 0
    for split, sets in splits.items():
        for name, pairing in sets.items():
            found = check_set(name, pairing, task, split, whole=True)
            title = f'{name} ({split})'
            report.faults += found.faults
            report.notices += found.notices
            report.sets.append(f'{title}: {len(pairing.pairs):,} pairs{_summary(found.measured)}')
            if empty := [item.pair.masks[0] for item in found.measured if item.pair.masks and not item.cover]:
                report.notices.append(f'{title}: empty masks count as no object: {name_some(empty)}.')
            split_of.update((item.pair.image, split) for item in found.measured)
            for pair in spread([item.pair for item in found.measured], per_set):
                mask = read_truth(pair, task == 'scribble' and split != 'test') == 1
                tiles.append(draw_tile(read_image(pair.image), mask, (title, pair.name)))
    report.notices += _copies(split_of)
    if sheet is not None and results and tiles:
        report.sheet = Path(sheet)
        write_image(sheet, arrange(tiles))
        results.record(report.sheet)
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
    report.notices += unused_notices(data)
    return splits


def _guard(sheet: Path, splits: dict[str, dict[str, Pairing]]) -> Results:
    pairs = (pair for sets in splits.values() for pairing in sets.values() for pair in pairing.pairs)
    files = {path for pair in pairs for path in (pair.image, *pair.masks, pair.clean) if path}
    # The sheet may lie below a folder of pairs, as the default does for `check-data .`, but not in one.
    folders = {
        folder for folder in {path.parent for path in files} if folder.resolve() == sheet.parent.resolve()
    }
    return Results(sheet.parent, {sheet: None}, [*folders, *files])


def _summary(measured: list[Measured]) -> str:
    covers = [item.cover for item in measured if item.cover]
    return (
        f', {len(measured) - len(covers):,} empty, median foreground {np.median(covers):.1%}'
        if covers
        else ''
    )


def _copies(split_of: dict[Path, str]) -> list[str]:
    groups = defaultdict(list)
    for path, group in zip(split_of, copy_groups(fingerprints(list(split_of)))):
        groups[group].append(path)
    kinds = defaultdict(list)
    for paths in groups.values():
        examples = {split_of[path]: path for path in paths}
        if len(examples) > 1:
            kinds[f'In both {" and ".join(examples)}'].append(' = '.join(map(str, examples.values())))
        elif len(paths) > 1:
            kinds[f'Copies within {split_of[paths[0]]}'].append(' = '.join(map(str, paths[:2])))
    return [f'{kind}: {name_some(found, 5)}.' for kind, found in kinds.items()]
