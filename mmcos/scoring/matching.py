"""Matching the runs of several methods to the test sets in a download."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from mmcos.errors import MmcosError, name_some
from mmcos.folders.checking import notices
from mmcos.folders.layouts import find_sets
from mmcos.folders.walking import list_images, walk
from mmcos.log import logger
from mmcos.scoring.folders import Sample, match_set

# By dataset, then by method, then by run.
Samples = dict[str, dict[str, list[list[Sample]]]]


def find_samples(
    methods: Mapping[str, Sequence[Path]], root: Path, task: str, wanted: Sequence[str]
) -> Samples:
    """`methods` holds a folder of maps for each run. With no sets `wanted`, those that have maps are taken."""
    sets = find_sets(root, task, 'test')
    folders = {
        run: {child.name.casefold(): child for child in next(walk(run))[1]}
        for runs in methods.values()
        for run in runs
    }
    predicted = {name for children in folders.values() for name in children}
    if unknown := [name for name in wanted if name not in sets]:
        raise MmcosError(f'{root} has no test set {name_some(unknown)}; it has {", ".join(sets)}')
    names = list(wanted) or [name for name in sets if name.casefold() in predicted] or list(sets)

    def maps_of(run: Path, name: str) -> Path:
        if name.casefold() in folders[run]:
            return folders[run][name.casefold()]
        if len(names) == 1 and list_images(run):
            return run
        raise MmcosError(
            f'{run} has no folder {name}. Add it, choose sets with --datasets, '
            'or give the --task under which the maps were written, since that can name a set.'
        )

    samples: Samples = {}
    for name in names:
        if sets[name].orphans:
            raise MmcosError(f'{name} has no mask for {name_some(sets[name].orphans)}')
        samples[name] = {
            method: [match_set(maps_of(run, name), sets[name].pairs) for run in runs]
            for method, runs in methods.items()
        }
    if not wanted and (skipped := [name for name in sets if name not in names]):
        logger.warning(f'test sets for which no method has a folder are skipped: {", ".join(skipped)}')
    if not wanted and (unmatched := predicted - {name.casefold() for name in sets}):
        logger.warning(
            f'folders named after no test set in {root} are skipped: {name_some(sorted(unmatched))}'
        )
    # Only the sets' sizes matter here: a task would also list the sets that were not chosen as absent.
    for notice in notices(root, 'custom', 'test', {name: sets[name] for name in names}):
        logger.warning(notice)
    return samples
