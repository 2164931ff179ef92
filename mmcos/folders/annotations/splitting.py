"""Which split each image of `prepare` goes to."""

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

from mmcos.errors import MmcosError, name_some
from mmcos.folders.annotations.items import Item
from mmcos.folders.copies import copy_groups, join_groups, name_copies
from mmcos.folders.dividing import VAL_AT_LEAST, hold_out, validation_size
from mmcos.folders.looks import Look, look_at
from mmcos.folders.pairing import Pair
from mmcos.log import logger

SPLITS = ('train', 'val', 'test')
DEFAULT_SHARE = 0.15
# Roboflow names each augmented copy of a photo NAME.rf.HASH.
_ROBOFLOW = re.compile(r'(.+)\.rf\.[0-9a-zA-Z]{16,}')


@dataclass(frozen=True)
class SplitSettings:
    val: float | None = None
    test: float | None = None
    group: str | None = None
    seed: int = 0
    resplit: bool = False

    def __post_init__(self) -> None:
        shares = [DEFAULT_SHARE if share is None else share for share in (self.val, self.test)]
        if not (min(shares) >= 0 and sum(shares) < 1):
            raise MmcosError('--val and --test are shares, such as 0.15, and must leave some for training')


def choose_splits(items: Sequence[Item], masks: Sequence[Path], settings: SplitSettings) -> list[str]:
    """Each image's split: the one that it has, if the source is divided, and else a new one."""
    paths = [item.image for item in items]
    named = named_groups(paths, settings.group) if settings.group else paths
    splits = ['train' if settings.resplit else item.split or 'train' for item in items]
    if crossing := _crossing(paths, named, splits):
        raise MmcosError(f'the existing split parts the groups of {name_some(crossing)}; add --resplit')
    looks = look_at([Pair('', path, (mask,)) for path, mask in zip(paths, masks)])
    augmented = [match[1] if (match := _ROBOFLOW.fullmatch(path.stem)) else path for path in paths]
    copies = join_groups(augmented, copy_groups(looks))
    # The user's groups overrule every guess.
    groups = join_groups(named, [look.identity for look in looks]) if settings.group else copies
    barred = {group for group, item in zip(groups, items) if item.provenance.is_unchecked}
    chosen = _fill(splits, looks, groups, barred, settings)
    if crossing := _crossing(paths, copies, chosen):
        cause = '--group' if set(splits) == {'train'} else 'The existing split (--resplit makes a new one)'
        logger.warning(
            f'{cause} is followed, though {len(crossing):,} images have a near-copy in another split: '
            f'{name_some(crossing)}.'
        )
    elif chosen != splits and not settings.group and (alike := name_copies(paths, copies)):
        logger.info(f'Copies stay in one split, unless --group names other groups: {name_some(alike)}.')
    return chosen


def _fill(
    splits: list[str], looks: list[Look], groups: list[int], barred: set[int], settings: SplitSettings
) -> list[str]:
    """Take the splits that are missing out of the training images, but for the `barred` groups."""
    splits, free = list(splits), [index for index, group in enumerate(groups) if group not in barred]
    total = sum(splits[index] == 'train' for index in free)
    for split, share in (('test', settings.test), ('val', settings.val)):
        pool = [index for index in free if splits[index] == 'train']
        if split in splits and share is not None:
            raise MmcosError(f'the source already has a {split} split; add --resplit to make a new one')
        if split in splits or share == 0 or not pool:
            continue
        count, at_least = max(1, round((share or DEFAULT_SHARE) * total)), 1
        if share is None and split == 'test' and 'val' in splits:
            continue  # that is the test set
        if share is None and split == 'val':
            count, at_least = validation_size(len(pool), count) * ('test' in splits), VAL_AT_LEAST
        held = hold_out([looks[i] for i in pool], [groups[i] for i in pool], count, settings.seed, at_least)
        if not any(held) and (share or split == 'test') and not barred:
            count = len({groups[index] for index in pool if not looks[index].is_empty})
            raise MmcosError(
                f'there are too few unrelated images with an object ({count}) to split; '
                'label more, change --group, or pass --val 0 --test 0'
            )
        if split == 'val' and 'test' in splits and 0 < sum(held) < VAL_AT_LEAST:
            logger.warning(
                f'Training takes a val folder of under {VAL_AT_LEAST} images as more training data.'
            )
        for index in compress(pool, held):
            splits[index] = split
    if barred and settings.test != 0 and set(splits) == {'train'}:
        logger.warning('There is no test split, as people drew or checked too few of the masks.')
    return splits


def named_groups(paths: Sequence[Path], pattern: str) -> list[Hashable]:
    """What `pattern` finds in each file's name, or in its whole path if the pattern holds a slash."""
    try:
        found = [re.search(pattern, path.as_posix() if '/' in pattern else path.stem) for path in paths]
    except re.error as error:
        raise MmcosError(f'--group {pattern} is not a regular expression: {error}') from error
    if missed := [path.name for path, match in zip(paths, found) if not (match and match[0])]:
        raise MmcosError(f'--group {pattern} finds nothing in {name_some(missed)}')
    return [match.groups() or match[0] for match in found if match]


def _crossing(paths: Sequence[Path], groups: Sequence[Hashable], splits: Sequence[str]) -> list[str]:
    """The images outside `train` whose group is also in another split."""
    places = defaultdict(set)
    for group, split in zip(groups, splits):
        places[group].add(split)
    return [
        p.name
        for p, group, split in zip(paths, groups, splits)
        if split != 'train' and len(places[group]) > 1
    ]
