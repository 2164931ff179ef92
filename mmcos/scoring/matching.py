"""Finding the runs in the folders that a user names, and in each run the map of every mask."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from mmcos.errors import MmcosError, name_some
from mmcos.folders import DataFolder, NoDataError, Pair, list_images
from mmcos.folders.benchmarks import EMPTY_SCENE_PREFIX
from mmcos.folders.checking import notices
from mmcos.folders.naming import folder_name
from mmcos.folders.pairing import Index, Pairing, index, pair_files
from mmcos.folders.provenance import announce_unchecked, set_unchecked_aside
from mmcos.folders.results import PICTURES
from mmcos.folders.walking import walk
from mmcos.log import logger
from mmcos.scoring.samples import Sample, settle_levels

# By dataset, then by method, then by run.
Samples = dict[str, dict[str, list[list[Sample]]]]


def find_runs(folders: Sequence[Path]) -> list[Path]:
    """A folder of maps for each run. A work folder stands for its `maps`, or for those of its seeds."""
    runs: dict[Path, Path] = {}
    for run in (run for folder in folders for run in _runs_in(folder)):
        if run.resolve() in runs:
            raise MmcosError(f'{run} is given twice for one method, which would hide the spread of its runs.')
        runs[run.resolve()] = run
    return list(runs.values())


def find_samples(
    methods: Mapping[str, Sequence[Path]], root: Path, task: str, wanted: Sequence[str] = ()
) -> Samples:
    """`methods` holds a folder of maps for each run. With no sets `wanted`, those that have maps are taken."""
    sets = DataFolder(root, task).pairings('test')
    announce_unchecked(sets.values())
    if unknown := [name for name in wanted if name not in sets]:
        raise MmcosError(f'{root} has no test set {name_some(unknown)}; it has {", ".join(sets)}')
    known = {name.casefold() for name in sets}
    folders = {run: _sets_in(run, known) for runs in methods.values() for run in runs}
    predicted = {name for children in folders.values() for name in children}
    names = list(wanted) or [name for name in sets if name.casefold() in predicted] or list(sets)

    def samples_of(run: Path, name: str) -> list[Sample]:
        if name.casefold() not in folders[run] and (len(names) > 1 or not list_images(run)):
            raise MmcosError(
                f'{run} has no folder {name}. Add it, or give the --task under which the maps were written, '
                'since that can name a set. `mmcos compare --datasets` chooses among the sets.'
            )
        return _match_set(folders[run].get(name.casefold(), run), sets[name].pairs)

    samples: Samples = {}
    for name in names:
        if sets[name].orphans:
            raise MmcosError(f'{name} has no mask for {name_some(sets[name].orphans)}')
        samples[name] = {method: [samples_of(run, name) for run in runs] for method, runs in methods.items()}
    if not wanted and (skipped := [name for name in sets if name not in names]):
        logger.warning(f'test sets for which no method has a folder are skipped: {", ".join(skipped)}')
    if not wanted and predicted & known and (unmatched := sorted(predicted - known)):
        logger.warning(f'folders named after no test set in {root} are skipped: {name_some(unmatched)}')
    # Only the sets' sizes matter here: a task would also list the sets that were not chosen as absent.
    for notice in notices(root, 'custom', 'test', {name: sets[name] for name in names}):
        logger.warning(notice)
    return samples


def find_one_set(folder: Path, truth: Path, task: str) -> list[Sample]:
    """The samples of one run. `truth` is a folder of masks alone, or else a dataset's folder."""
    if folder.resolve() == truth.resolve():
        raise MmcosError(f'{truth} is given for both the predictions and the masks')
    run, *others = find_runs([folder])
    if others:
        raise MmcosError(f'{folder} holds several runs. Name one, such as {run}, or use `mmcos compare`.')
    if not (masks := index(truth, list_images(truth, recursive=True))):
        raise MmcosError(f'{truth} holds no masks to score')
    # `mmcos test` writes a folder for the set, and the masks may lie in none.
    inner = next(walk(run))[1]
    nested = len(inner) == 1 and not list_images(run) and not (truth / inner[0].name).is_dir()
    try:
        pairing = _pair(inner[0] if nested else run, masks)
    except MmcosError as error:
        try:
            sets = find_samples({'': [run]}, truth, task)
        except NoDataError:
            hint = "If this folder does not hold just the test masks, give the dataset's folder in its place."
            raise MmcosError(f'{str(error).removesuffix(".")}. {hint}') from None
        if len(sets) > 1:
            raise MmcosError(
                f'{run} holds the maps of {name_some(sets)}. Name one of those folders, or use `mmcos compare`.'
            ) from None
        return next(iter(sets.values()))[''][0]
    set_unchecked_aside(pairing)
    announce_unchecked([pairing])
    return settle_levels(run, [Sample(pair.name, pair.image, pair.masks) for pair in pairing.pairs])


def _match_set(folder: Path, pairs: Sequence[Pair]) -> list[Sample]:
    """In the order of the set. Each photo stands for its masks, of which a sound one may have none."""
    pairing = _pair(folder, {pair.name: [pair.image] for pair in pairs}, are_photos=True)
    maps = {photo: found.image for found in pairing.pairs for photo in found.masks}
    return settle_levels(folder, [Sample(p.name, maps[p.image], p.masks, p.image) for p in pairs])


def _pair(folder: Path, truths: Index, are_photos: bool = False) -> Pairing:
    """Each map in a folder, in the place of a pair's image, with the files that its name leads to."""
    files = index(folder, list_images(folder, recursive=True))
    maps = {
        name: paths
        for name, paths in files.items()
        if not _is_picture_of_a_map(name, files) or (are_photos and name in truths)
    }
    pairing = pair_files(maps, truths)
    spare = pairing.spare_masks
    # COD10K's download keeps its empty scenes with the masks, and no published result includes them.
    missing = [path for path in spare if not (pairing.pairs and path.name.startswith(EMPTY_SCENE_PREFIX))]
    if missing:
        raise MmcosError(
            f'{folder} has no prediction for {name_some(missing)}. If `mmcos test` wrote it, that leaves out '
            'images that the model was trained on; `mmcos test --keep-trained` scores them anyway.'
        )
    if spare:
        logger.warning(f'COD10K-NonCAM masks with no prediction are left out: {len(spare):,}')
    if pairing.orphans:
        logger.warning(f'predictions with no mask are ignored: {name_some(pairing.orphans)}')
    return pairing


def _is_picture_of_a_map(name: str, files: Index) -> bool:
    stem, _, kind = name.rpartition('_')
    return kind in PICTURES and stem in files


def _sets_in(run: Path, known: set[str]) -> dict[str, Path]:
    """A run's folders by their names in lower case. It may itself be the folder of one set."""
    own, inner = folder_name(run).casefold(), {child.name.casefold(): child for child in next(walk(run))[1]}
    return {own: run} if own in known and not known & set(inner) else inner


def _runs_in(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise MmcosError(f'{folder} is not a folder')
    own = folder / 'maps'
    seeds = sorted(path for path in folder.glob('seed_*') if path.is_dir() and path.name[5:].isdigit())
    if not seeds:
        return [own if own.is_dir() else folder]
    if own.is_dir():
        raise MmcosError(
            f'{folder} holds the maps of a single run, and seeds too. '
            f'Name each run that you mean, as in NAME={own} NAME={seeds[0]}.'
        )
    if unfinished := [seed for seed in seeds if not (seed / 'maps').is_dir()]:
        raise MmcosError(
            f'There is no maps folder in {name_some(unfinished)}. Run `mmcos train --seeds` again to finish, '
            'or name each finished run, as in NAME=RUN NAME=RUN.'
        )
    return [seed / 'maps' for seed in seeds]
