"""Which set, and which split, the folders found in a download are."""

import os
import re
from dataclasses import replace
from pathlib import Path

from mmcos.errors import MmcosError
from mmcos.folders.benchmarks import BUNDLES, KNOWN_SETS, TASKS, TEST_ONLY
from mmcos.folders.discovery import (
    IMAGE_FOLDER,
    SCRIBBLE_FOLDER,
    Source,
    discover,
    discover_mixed,
    lies_in_test_split,
    split_of,
)

_VERSION = re.compile(r'[-_ ]v\.?\d.*', re.I)


def named_sources(root: Path, task: str, scribble: bool = False) -> list[tuple[str, Source]]:
    """Every source below the root, named, and with all that is known of its split."""
    if task not in TASKS:
        raise MmcosError(f'unknown task {task!r}; choose from {", ".join(TASKS)}')
    sources = discover(root, SCRIBBLE_FOLDER) if scribble else discover(root) or discover_mixed(root)
    all_test = task == 'defect' or lies_in_test_split(root)
    if task == 'defect':
        sources = [source for source in sources if 'negative' not in map(str.lower, source.parts)]
    named = [(_name(root, task, source, scribble), source) for source in sources]
    # A bare `CAMO` folder is the test set where the task says so, or where it lies among test sets.
    among_tests = any(name in TEST_ONLY for name, _ in named)
    tests = {name for key, known in TASKS.items() if key == task or among_tests for name in known.test}
    for index, (name, source) in enumerate(named):
        if all_test or name in TEST_ONLY or (source.split is None and name in tests):
            named[index] = name, replace(source, split='test')
    own = {*TASKS[task].train, *TASKS[task].test}
    if any(name in own and name not in BUNDLES for name, _ in named):
        # One folder may hold the downloads of several tasks.
        named = [(name, source) for name, source in named if name in own or name.lower() not in KNOWN_SETS]
    return named


def _name(root: Path, task: str, source: Source, scribble: bool) -> str:
    root_name = folder_name(root)
    parts = [
        part
        for part in source.parts
        if part.lower() in KNOWN_SETS
        or not (split_of(part) or IMAGE_FOLDER.fullmatch(part) or part == 'Positive')
    ]
    name = parts[-1] if parts else root_name
    if scribble:
        return 'S-COD'
    if known := KNOWN_SETS.get(_VERSION.sub('', name).lower()):
        return known
    if source.masks.name == 'GT_Object' and (source.split or split_of(root_name)):
        return 'COD10K'
    if not parts and source.shares_masks and task == 'cod':
        return 'CAMO'
    if not parts and source.split and task == 'glass':
        return 'GDD'
    if task == 'defect' and ('Positive' in (root_name, *source.parts) or source.masks.name == 'GroundTruth'):
        return 'CDS2K'
    return name


def folder_name(root: Path) -> str:
    return os.path.basename(os.path.abspath(root))
