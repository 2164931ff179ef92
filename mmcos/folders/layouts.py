"""A task's training, validation or test sets, found in a download that nobody has renamed."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from mmcos.errors import MmcosError, name_some
from mmcos.folders.benchmarks import BUNDLES, EMPTY_SCENE_PREFIX, TASKS
from mmcos.folders.content import holds_masks
from mmcos.folders.discovery import SETTLE, Survey
from mmcos.folders.naming import Source, folder_name, name_sources, split_of
from mmcos.folders.pairing import Pair, Pairing
from mmcos.folders.walking import data_files

_memories: list[dict[tuple[Path, bool], Survey]] = []


class NoDataError(MmcosError):
    """A folder holds nothing for the split that was asked for."""


@contextmanager
def remembering() -> Iterator[None]:
    """Inside this, a folder is surveyed and paired only once."""
    _memories.append({})
    try:
        yield
    finally:
        _memories.pop()


def survey(root: Path, scribble: bool = False) -> Survey:
    memory = _memories[0] if _memories else {}
    if (root, scribble) not in memory:
        files = data_files(root) if root.is_dir() else []
        scenes = (path for path in files if not path.name.startswith(EMPTY_SCENE_PREFIX))
        memory[root, scribble] = Survey(root, scenes, scribble)
    return memory[root, scribble]


def find_sets(root: str | Path, task: str, split: str) -> dict[str, Pairing]:
    """The sets of a split, by name. A folder with no division serves both; a test split never trains.

    'val' is the user's own validation folder where there is also a test split, and else is empty.
    """
    root = Path(root)
    chosen = _choose(root, task, split)
    if faults := [source.fault for source in chosen if source.fault]:
        raise MmcosError(faults[0])
    if not chosen and split != 'val':
        raise NoDataError(_nothing_found(root, task, split))
    names = [source.name for source in chosen if source.masks]
    published = set(names) <= set(TASKS['cod'].train)
    # Subfolders of a user's set are kinds of image, and one may hold no object at all.
    merge = task == 'custom' and len(chosen) > 1 and (chosen[0].split in (None, 'train') or split == 'val')
    merge = (merge and not published) or any(_is_good(source.images) for source in chosen)
    if not merge and (len(set(names)) < len(names) or (len(names) > 1 and set(names) & set(BUNDLES))):
        folders = name_some(source.images for source in chosen)
        raise MmcosError(f'{root} holds more than one copy of a set ({folders}); point at one download')
    used = {path for s in _sources(root, task, split) for pair in s.pairing.pairs for path in pair.masks}
    sets: dict[str, Pairing] = {}
    for source in chosen:
        pairing = sets.setdefault(folder_name(root) if merge else source.name, Pairing())
        pairs, orphans = source.pairing.pairs, source.pairing.orphans
        good = {f for f in {path.parent for path in orphans} - {p.image.parent for p in pairs} if _is_good(f)}
        empty = [path.relative_to(source.images) for path in orphans if path.parent in good]
        pairs = pairs + [Pair(path.with_suffix('').as_posix(), source.images / path, ()) for path in empty]
        pairing.pairs += [replace(p, name='/'.join((*source.parts, p.name))) if merge else p for p in pairs]
        pairing.orphans += [path for path in orphans if path.parent not in good]
        pairing.spare_masks += [path for path in source.pairing.spare_masks if path not in used]
    return sets


def is_undivided(root: str | Path, task: str) -> bool:
    """Whether the same images come back for training and for testing."""
    return {source.split for source in _sources(Path(root), task) if source.masks} == {None}


def masks_among(files: Sequence[Path]) -> set[Path]:
    """Those of these image files that are masks of others among them."""
    given = {Path(os.path.abspath(path)): path for path in files}
    found = Survey(Path(os.path.commonpath([path.parent for path in given] or [Path()])), given)
    masks = [mask for source in found.sources for pair in source.pairing.pairs for mask in pair.masks]
    beside = {folder for source in found.sources for folder in source.companions}  # edges, say
    masks += [path for folder in beside if holds_masks(found.below[folder]) for path in found.below[folder]]
    return {given[mask] for mask in masks}


def unused_pictures(root: Path, task: str) -> list[Path]:
    """Pictures that no split holds, and that describe no image of one, as its masks and edges do."""
    chosen = [source for split in ('train', 'val', 'test') for source in _choose(root, task, split)]
    below = survey(root).below
    used = {path for source in chosen for folder in source.companions for path in below[folder]}
    for pairing in (source.pairing for source in chosen):
        used.update(pairing.orphans, pairing.spare_masks, *((p.image, *p.masks) for p in pairing.pairs))
    return [] if any(source.fault for source in chosen) else [p for p in below[root] if p not in used]


def _is_good(folder: Path) -> bool:
    """MVTec's convention: the images in a split's `good` folder have no defect, and so no mask."""
    return folder.name == 'good' and split_of(folder_name(folder.parent)) is not None


def _sources(root: Path, task: str, split: str = 'test') -> list[Source]:
    if task not in TASKS:
        raise MmcosError(f'unknown task {task!r}; choose from {", ".join(TASKS)}')
    return name_sources(root, task, survey(root, scribble=task == 'scribble' and split != 'test').sources)


def _choose(root: Path, task: str, split: str) -> list[Source]:
    if split not in ('train', 'val', 'test'):
        raise MmcosError(f"unknown split {split!r}; choose 'train', 'val' or 'test'")
    sources = _sources(root, task, split)
    present = {source.split for source in sources if source.masks or _is_good(source.images)}
    choices = ('test', 'val', None) if split == 'test' else (split, None) if split == 'train' else (split,)
    wanted = [choice for choice in choices if choice in present and (split != 'val' or 'test' in present)][:1]
    return [source for source in sources if source.split in wanted]


def _nothing_found(root: Path, task: str, split: str) -> str:
    from mmcos.folders.annotations import annotation_format  # which itself reads folders of masks

    found = [f'{folder} ({len(a) + len(b):,})' for folder, (a, b) in survey(root).own.items()]
    if (task, split) == ('defect', 'train'):
        return "CDS2K is for testing only: train with the task 'cod', or 'custom' on your own defects"
    if not root.is_dir():
        cause = 'there is no such folder.'
    elif any(source.masks for source in _sources(root, task, split)):
        cause = f'it holds only {"test" if split == "train" else "training"} data with masks.'
    elif kind := annotation_format(root):
        return f'{root} holds {kind} annotations, not masks. Convert them: mmcos prepare {root} {root}-masks'
    elif found:
        cause = f'no mask has the name of an image. It has pictures in {name_some(found, 8)}. {SETTLE}'
    else:
        cause = 'it holds no pictures.'
    lines = [f'no {split} data in {root}: {cause}', f'Expected layout: {TASKS[task].layout}']
    lines += [f'Download: {TASKS[task].source}'] if TASKS[task].source else []
    return '\n  '.join(
        [*lines, 'Name another folder with --data-root, or run `make demo`, which needs no data.']
    )
