"""Which set, and which split, the folders found in a download are."""

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

from mmcos.folders.benchmarks import BUNDLES, KNOWN_SETS, TASKS, TEST_ONLY
from mmcos.folders.pairing import Pairing
from mmcos.folders.walking import walk

IMAGE_FOLDER = re.compile(r'(duts-t[re]-|jpeg)?(images?|imgs?)|photos|img_dir|original|frames|degraded', re.I)
_SPLITS = {
    split: re.compile(rf'{word}([ _-]?(data)?(set)?)|(?P<set>\w+-{tag})', re.I)
    for split, word, tag in (
        ('train', 'train(ing|val)?', '(?-i:TR)|duts-tr'),
        ('test', 'test(ing)?', r'(?-i:TE)\d?|duts-te'),
        ('val', 'val(id|idation)?', '(?-i:VD)'),
    )
}
_VERSION = re.compile(r'[-_ ]v\.?\d.*', re.I)


@dataclass(frozen=True)
class Source:
    """A folder of images, with its masks."""

    parts: tuple[str, ...]  # the names that lead from the root to the set
    split: str | None  # 'train', 'test' or 'val'
    images: Path
    masks: Path | None
    pairing: Pairing
    fault: str = ''
    companions: tuple[Path, ...] = ()  # folders that describe the images: masks, edges, depth, clean copies
    name: str = ''


def split_of(*names: str) -> str | None:
    """The split that a path's folder names state. Anything below a test folder is test data."""
    found = [split for name in names for split, pattern in _SPLITS.items() if pattern.fullmatch(name)]
    return 'test' if 'test' in found else found[-1] if found else None


def split_in(name: str) -> str | None:
    """The split among the words of a name, such as `train_images`."""
    return split_of(*re.split('[ _-]', name))


def folder_name(root: Path) -> str:
    return os.path.basename(os.path.abspath(root))


def name_sources(root: Path, task: str, sources: list[Source]) -> list[Source]:
    """The task's sources, named, and with all that is known of their splits."""
    if task == 'defect':
        sources = [source for source in sources if 'negative' not in map(str.lower, source.parts)]
    named = [replace(source, name=_name(folder_name(root), task, source)) for source in sources]
    all_test = task == 'defect' or _lies_in_test_split(Path(os.path.abspath(root)))
    # A bare `CAMO` folder is the test set where the task says so, or where it lies among test sets.
    among_tests = any(source.name in TEST_ONLY for source in named)
    tests = {name for key, known in TASKS.items() if key == task or among_tests for name in known.test}
    for index, source in enumerate(named):
        if all_test or source.name in TEST_ONLY or (source.split is None and source.name in tests):
            named[index] = replace(source, split='test')
    own = {*TASKS[task].train, *TASKS[task].test}
    if any(source.name in own and source.name not in BUNDLES for source in named):
        # One folder may hold the downloads of several tasks.
        named = [source for source in named if source.name in own or source.name.lower() not in KNOWN_SETS]
    return named


def _lies_in_test_split(root: Path) -> bool:
    # A parent that is merely called `test` may be a scratch folder, unless a training split is beside it.
    return split_of(root.name) == 'test' or any(
        parent.name.lower() not in ('test', 'testing')
        or any(split_of(sibling.name) == 'train' for sibling in next(walk(parent.parent))[1])
        for parent in root.parents[:2]
        if split_of(parent.name) == 'test'
    )


def _name(root_name: str, task: str, source: Source) -> str:
    def names_a_set(part: str) -> bool:
        plain_split = any((word := split.fullmatch(part)) and not word['set'] for split in _SPLITS.values())
        return part.lower() in KNOWN_SETS or not (
            plain_split or IMAGE_FOLDER.fullmatch(part) or part == 'Positive'
        )

    parts = list(filter(names_a_set, source.parts))
    name, masks = parts[-1] if parts else root_name, source.masks.name if source.masks else ''
    if task == 'scribble' and masks.lower().startswith('scribble'):
        return 'S-COD'
    if known := KNOWN_SETS.get(_VERSION.sub('', name).lower()):
        return known
    if masks == 'GT_Object' and (source.split or split_of(root_name)):
        return 'COD10K'
    if not parts and task == 'cod' and masks and split_of(source.images.name) and not split_of(masks):
        return 'CAMO'
    if not parts and source.split and task == 'glass':
        return 'GDD'
    if task == 'defect' and ('Positive' in (root_name, *source.parts) or masks == 'GroundTruth'):
        return 'CDS2K'
    return name
