"""Matching the folders of several methods to the test sets in a download."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from mmcos.errors import MmcosError, name_some
from mmcos.folders.benchmarks import TASKS
from mmcos.folders.checking import notices
from mmcos.folders.layouts import find_sets
from mmcos.folders.pairing import Pairing
from mmcos.folders.walking import list_images
from mmcos.scoring.folders import Notify, Sample, match_set


def find_samples(
    methods: Mapping[str, Path], root: Path, wanted: Sequence[str], notify: Notify
) -> dict[str, dict[str, list[Sample]]]:
    """By dataset, then by method."""
    for folder in (root, *methods.values()):
        if not folder.is_dir():
            raise MmcosError(f'{folder} is not a folder')
    folders = {
        method: {child.name.casefold(): child for child in folder.iterdir() if child.is_dir()}
        for method, folder in methods.items()
    }
    predicted = {name for children in folders.values() for name in children}
    sets = _find_test_sets(root, {name.casefold() for name in wanted} or predicted)
    if unknown := [name for name in wanted if name not in sets]:
        raise MmcosError(f'{root} has no test set {name_some(unknown)}; it has {", ".join(sets)}')
    names = list(wanted) or [name for name in sets if name.casefold() in predicted] or list(sets)
    if not wanted and (skipped := [name for name in sets if name not in names]):
        notify(f'test sets for which no method has a folder are skipped: {", ".join(skipped)}')
    if not wanted and (unmatched := predicted - {name.casefold() for name in sets}):
        notify(f'folders named after no test set in {root} are skipped: {name_some(sorted(unmatched))}')
    for notice in notices(root, 'custom', 'test', {name: sets[name] for name in names}):
        notify(notice)

    samples: dict[str, dict[str, list[Sample]]] = {name: {} for name in names}
    for name in samples:
        if sets[name].orphans:
            raise MmcosError(f'{name} has no mask for {name_some(sets[name].orphans)}')
        for method, folder in methods.items():
            maps = folders[method].get(name.casefold())
            if maps is None and not (len(names) == 1 and list_images(folder)):
                raise MmcosError(f'{folder} has no folder {name}; add it, or choose sets with --datasets')
            samples[name][method] = match_set(maps or folder, sets[name].pairs, notify)
    return samples


def _find_test_sets(root: Path, expected: set[str]) -> dict[str, Pairing]:
    """A set's name can depend on the task, so take the task that finds the most expected names."""
    found, errors = [], []
    for task in dict.fromkeys(('custom', *TASKS)):
        try:
            sets = find_sets(root, task, 'test')
        except MmcosError as error:
            errors.append(error)
            continue
        matches = len(expected & {name.casefold() for name in sets})
        if matches == len(expected):
            return sets
        # Some tasks would take any folder for test data, so they count only where a name agrees.
        if matches or task == 'custom':
            found.append((matches, sets))
    if not found:
        raise errors[0]
    return max(found, key=lambda candidate: candidate[0])[1]
