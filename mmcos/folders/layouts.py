"""A task's training or test sets, found in a download that nobody has renamed."""

from dataclasses import replace
from pathlib import Path

from mmcos.errors import MmcosError, name_some
from mmcos.folders.benchmarks import BUNDLES, TASKS
from mmcos.folders.discovery import Source
from mmcos.folders.naming import folder_name, named_sources
from mmcos.folders.pairing import Pairing, pair_folders


class NoDataError(MmcosError):
    """A folder holds nothing for the split that was asked for."""


def find_sets(root: str | Path, task: str, split: str) -> dict[str, Pairing]:
    """The sets of a split, by name. A folder with no division serves both; a test split never trains."""
    root = Path(root)
    if split not in ('train', 'test'):
        raise MmcosError(f"unknown split {split!r}; choose 'train' or 'test'")
    if (task, split) == ('defect', 'train'):
        raise NoDataError(
            "CDS2K is for testing only: train with the task 'cod', or 'custom' on your own defects"
        )
    sources = named_sources(root, task, scribble=(task, split) == ('scribble', 'train'))
    chosen = _choose(sources, split)
    found = [(name, source, _pair(source)) for name, source in chosen]
    if not any(pairing.pairs for _, _, pairing in found):
        raise NoDataError(_nothing_found(root, task, split, sources, [pairing for _, _, pairing in found]))
    names = [name for name, _ in chosen]
    published = set(names) <= set(TASKS['cod'].train)
    if task == 'custom' and len(names) > 1 and chosen[0][1].split in (None, 'train') and not published:
        # Subfolders of a user's set are kinds of image, and one may hold no object at all.
        return {folder_name(root): _merge([(source, pairing) for _, source, pairing in found])}
    if len(set(names)) < len(names) or (len(names) > 1 and set(names) & set(BUNDLES)):
        folders = name_some(source.images for _, source in chosen)
        raise MmcosError(f'{root} holds more than one copy of a set ({folders}); point at one download')
    return {name: pairing for name, _, pairing in found if pairing.pairs or pairing.orphans}


def is_undivided(root: str | Path, task: str) -> bool:
    """Whether the same images come back for training and for testing."""
    sources = named_sources(Path(root), task)
    return bool(sources) and all(source.split is None for _, source in sources)


def notices(root: str | Path, task: str, split: str, sets: dict[str, Pairing]) -> list[str]:
    """What a user should know before trusting a score: absent sets, wrong counts and unused files."""
    found = []
    if split == 'test' and (absent := [name for name in TASKS[task].test if name not in sets]):
        found.append(f'Test sets that are not in {root} are skipped: {", ".join(absent)}.')
    for name, pairing in sets.items():
        tasks = TASKS.values() if task == 'custom' else [TASKS[task]]
        sizes = sorted({getattr(known, split).get(name) for known in tasks} - {None})
        if sizes and len(pairing.pairs) not in sizes:
            published = ' or '.join(f'{size:,}' for size in sizes)
            found.append(
                f'{name} has {len(pairing.pairs):,} {split} pairs; the published set has {published}.'
            )
    sources = named_sources(Path(root), task)
    used = _choose(sources, 'train') + _choose(sources, 'test')
    if unused := [source.images for name, source in sources if (name, source) not in used]:
        found.append(f'Neither training nor testing uses {name_some(unused)}.')
    return found + spare_mask_notices(sets)


def spare_mask_notices(sets: dict[str, Pairing]) -> list[str]:
    return [
        f'{name}: masks with no image are ignored: {name_some(pairing.spare_masks)}.'
        for name, pairing in sets.items()
        if pairing.spare_masks
    ]


def _choose(sources: list[tuple[str, Source]], split: str) -> list[tuple[str, Source]]:
    present = {source.split for _, source in sources}
    if split == 'train':
        wanted = 'train' if 'train' in present else None
    elif present & {'test', 'val'}:
        wanted = 'test' if 'test' in present else 'val'
    else:
        wanted = None
    return [(name, source) for name, source in sources if source.split == wanted]


def _pair(source: Source) -> Pairing:
    pairing = pair_folders(source.images, source.masks, source.clean, recursive=source.images != source.masks)

    def counts(path: Path) -> bool:
        # Half of the COD10K download is empty scenes, which no published result includes.
        return not path.name.startswith('COD10K-NonCAM-')

    return Pairing(
        [pair for pair in pairing.pairs if counts(pair.image)],
        list(filter(counts, pairing.orphans)),
        [] if source.shares_masks else list(filter(counts, pairing.spare_masks)),
    )


def _merge(found: list[tuple[Source, Pairing]]) -> Pairing:
    merged = Pairing()
    for source, pairing in found:
        merged.pairs += [replace(pair, name='/'.join((*source.parts, pair.name))) for pair in pairing.pairs]
        merged.orphans += pairing.orphans
        merged.spare_masks += pairing.spare_masks
    return merged


def _nothing_found(
    root: Path, task: str, split: str, sources: list[tuple[str, Source]], pairings: list[Pairing]
) -> str:
    orphans = [path for pairing in pairings for path in pairing.orphans]
    if not root.is_dir():
        cause = 'there is no such folder'
    elif orphans:
        cause = f'no mask has the name of an image, such as {orphans[0]}'
    elif sources and not pairings:
        cause = 'it holds only ' + ('test data' if split == 'train' else 'training data')
    else:
        cause = 'it holds no images with masks'
    lines = [f'no {split} data in {root}: {cause}.', f'Expected layout: {TASKS[task].layout}']
    if TASKS[task].source:
        lines.append(f'Download: {TASKS[task].source}')
    return '\n  '.join(
        [*lines, 'Name another folder with --data-root, or run `make demo`, which needs no data.']
    )
