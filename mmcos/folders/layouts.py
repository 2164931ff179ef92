"""A task's training, validation and test sets, found in a download that nobody has renamed."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mmcos.errors import MmcosError, name_some
from mmcos.folders.annotations import annotation_format
from mmcos.folders.benchmarks import BUNDLES, EMPTY_SCENE_PREFIX, TASKS
from mmcos.folders.content import holds_masks
from mmcos.folders.discovery import SETTLE, Survey
from mmcos.folders.naming import Source, folder_name, name_sources, split_of
from mmcos.folders.pairing import Pair, Pairing, Sets
from mmcos.folders.provenance import announce_unchecked, set_unchecked_aside
from mmcos.folders.walking import data_files
from mmcos.imaging.decoding import JPEG_SUFFIXES

_MASK_NAME = re.compile(r'mask|label|truth|annotation|edge|(?<![a-z])(gts?|seg(mentation)?)(?![a-z])', re.I)


class NoDataError(MmcosError):
    """A folder holds nothing for the split that was asked for."""


class DataFolder:
    """A dataset's folder, as it was when this was made. It is surveyed once, however much is asked of it."""

    def __init__(self, root: str | Path, task: str = 'custom') -> None:
        if task not in TASKS:
            raise MmcosError(f'unknown task {task!r}; choose from {", ".join(TASKS)}')
        self.root, self.task = Path(root), task
        files = data_files(self.root) if self.root.is_dir() else []
        files = [path for path in files if not path.name.startswith(EMPTY_SCENE_PREFIX)]
        self.survey = Survey(self.root, files)
        tested = name_sources(self.root, task, self.survey.sources)
        trained = tested
        if task == 'scribble':
            trained = name_sources(self.root, task, Survey(self.root, files, scribble=True).sources)
        self.sources = {'train': trained, 'val': trained, 'test': tested}

    def sets(self, split: str) -> Sets:
        """The pairs in a split's folders, by set. `pairings` says which folders those are."""
        pairings = self.pairings(split)
        if orphans := [path for pairing in pairings.values() for path in pairing.orphans]:
            raise MmcosError(f'{orphans[0]} has no mask. `mmcos check-data` lists all such files.')
        announce_unchecked(pairings.values())
        return {
            name: pairing.pairs
            for name, pairing in pairings.items()
            if pairing.pairs or not pairing.unchecked
        }

    def pairings(self, split: str) -> dict[str, Pairing]:
        """The sets of a split, by name. A folder with no division serves both; a test split never trains.

        'val' is the user's own validation folder where there is also a test split, and else is empty.
        """
        chosen = self._choose(split)
        if faults := [source.fault for source in chosen if source.fault]:
            raise MmcosError(faults[0])
        if not chosen and split != 'val':
            raise NoDataError(self._nothing_found(split))
        merge = self._are_one_set(chosen, split)
        used = {path for s in self.sources[split] for pair in s.pairing.pairs for path in pair.masks}
        sets: dict[str, Pairing] = {}
        for source in chosen:
            pairing = sets.setdefault(folder_name(self.root) if merge else source.name, Pairing())
            pairs, orphans = source.pairing.pairs, source.pairing.orphans
            unmasked = {path.parent for path in orphans} - {pair.image.parent for pair in pairs}
            good = set(filter(_is_good, unmasked))
            empty = [path.relative_to(source.images) for path in orphans if path.parent in good]
            pairs = pairs + [Pair(p.with_suffix('').as_posix(), source.images / p, ()) for p in empty]
            pairing.pairs += [
                replace(p, name='/'.join((*source.parts, p.name))) if merge else p for p in pairs
            ]
            pairing.orphans += [path for path in orphans if path.parent not in good]
            pairing.spare_masks += [path for path in source.pairing.spare_masks if path not in used]
        for pairing in sets.values() if split == 'test' else ():
            set_unchecked_aside(pairing)
        return sets

    def has_scribbles(self, split: str) -> bool:
        return self.task == 'scribble' and split != 'test'

    def is_undivided(self) -> bool:
        """Whether the same images come back for training and for testing."""
        return {source.split for source in self.sources['test'] if source.masks} == {None}

    def unused_pictures(self) -> list[Path]:
        """Pictures that no split holds, and that describe no image of one, as its masks and edges do."""
        chosen = [source for split in self.sources for source in self._choose(split)]
        below = self.survey.below
        used = {path for source in chosen for folder in source.companions for path in below[folder]}
        for pairing in (source.pairing for source in chosen):
            used.update(pairing.orphans, pairing.spare_masks, *((p.image, *p.masks) for p in pairing.pairs))
        return (
            [] if any(source.fault for source in chosen) else [p for p in below[self.root] if p not in used]
        )

    def _choose(self, split: str) -> list[Source]:
        if split not in self.sources:
            raise MmcosError(f"unknown split {split!r}; choose 'train', 'val' or 'test'")
        sources = self.sources[split]
        present = {source.split for source in sources if source.masks or _is_good(source.images)}
        choices = {
            'train': ('train', None),
            'val': ('val',) * ('test' in present),
            'test': ('test', 'val', None),
        }
        wanted = [choice for choice in choices[split] if choice in present][:1]
        return [source for source in sources if source.split in wanted]

    def _are_one_set(self, chosen: list[Source], split: str) -> bool:
        """Subfolders of a user's set are kinds of image, and one may hold no object at all."""
        names = [source.name for source in chosen if source.masks]
        own = self.task == 'custom' and len(chosen) > 1 and not set(names) <= set(TASKS['cod'].train)
        if (own and (chosen[0].split in (None, 'train') or split == 'val')) or any(
            _is_good(source.images) for source in chosen
        ):
            return True
        if len(set(names)) < len(names) or (len(names) > 1 and set(names) & set(BUNDLES)):
            folders = name_some(source.images for source in chosen)
            raise MmcosError(
                f'{self.root} holds more than one copy of a set ({folders}); point at one download'
            )
        return False

    def _nothing_found(self, split: str) -> str:
        root, task = self.root, TASKS[self.task]
        found = [f'{folder} ({len(a) + len(b):,})' for folder, (a, b) in self.survey.own.items()]
        if (self.task, split) == ('defect', 'train'):
            return "CDS2K is for testing only: train with the task 'cod', or 'custom' on your own defects"
        if not root.is_dir():
            cause = 'there is no such folder.'
        elif any(source.masks for source in self.sources[split]):
            cause = f'it holds only {"test" if split == "train" else "training"} data with masks.'
        elif kind := annotation_format(root):
            return (
                f'{root} holds {kind} annotations, not masks. Convert them: mmcos prepare {root} {root}-masks'
            )
        elif found:
            cause = f'no mask has the name of an image. It has pictures in {name_some(found, 8)}. {SETTLE}'
        else:
            cause = 'it holds no pictures.'
        lines = [f'no {split} data in {root}: {cause}', f'Expected layout: {task.layout}']
        return '\n  '.join(lines + [f'Download: {task.source}'] * bool(task.source))


def masks_among(files: Sequence[Path]) -> set[Path]:
    """Those of these image files that are masks of others among them."""
    given = {Path(os.path.abspath(path)): path for path in files}
    found = Survey(Path(os.path.commonpath([path.parent for path in given] or [Path()])), given)
    masks = set()
    for source in found.sources:
        files = [mask for pair in source.pairing.pairs for mask in pair.masks]
        for beside in (found.below[folder] for folder in source.companions):  # edges, say
            files += beside if holds_masks(beside) else []
        for path in files:
            # A backlit part saved as a JPEG can be as flat as a mask, so such a file must also be named as one.
            own_names = '/'.join(part for part in path.parts if part not in source.images.parts)
            if path.suffix.lower() not in JPEG_SUFFIXES or _MASK_NAME.search(own_names):
                masks.add(given[path])
    return masks


def _is_good(folder: Path) -> bool:
    """MVTec's convention: the images in a split's `good` folder have no defect, and so no mask."""
    return folder.name == 'good' and split_of(folder_name(folder.parent)) is not None
