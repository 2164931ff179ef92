"""Dividing images among train, val and test, so that related ones stay together."""

import random
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from mmcos.errors import MmcosError, name_some
from mmcos.folders.annotations.groups import augmented_groups, join_groups, named_groups
from mmcos.folders.annotations.items import Item
from mmcos.folders.copies import copy_groups, fingerprints
from mmcos.log import logger

SPLITS = ('train', 'val', 'test')
DEFAULT_SHARE = 0.15
# Fewer images than this in a validation set would choose a model by chance.
_MIN_VAL = 5
_MAX_DRAWS = 50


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


def choose_splits(items: Sequence[Item], empty: Sequence[bool], settings: SplitSettings) -> list[str]:
    """Each image's split: the one that it has, if the source is divided, and else a new one."""
    paths = [item.image for item in items]
    named = named_groups(paths, settings.group) if settings.group else paths
    copies = join_groups(augmented_groups(paths), copy_groups(fingerprints(paths)))
    groups = join_groups(named, copies)
    splits = ['train' if settings.resplit else item.split or 'train' for item in items]
    if crossing := _crossing(paths, named, splits):
        raise MmcosError(f'the existing split parts the groups of {name_some(crossing)}; add --resplit')
    if crossing := _crossing(paths, copies, splits):
        logger.warning(
            f'The existing split is kept, though {len(crossing):,} images have a near-copy in another split: '
            f'{name_some(crossing)}. --resplit makes a new one.'
        )
    pool = [index for index, split in enumerate(splits) if split == 'train']
    shares = _new_shares(settings, set(splits), len(pool))
    if not pool or not shares:
        return splits
    while True:
        wanted = {'train': 1 - sum(shares.values()), **shares}
        drawn = divide([groups[i] for i in pool], [empty[i] for i in pool], wanted, settings.seed)
        with_object = {split for index, split in zip(pool, drawn) if not empty[index]}
        if with_object == set(wanted):
            moved = dict(zip(pool, drawn))
            return [moved.get(index, split) for index, split in enumerate(splits)]
        if settings.val is not None or shares.pop('val', None) is None:
            count = len({groups[index] for index in pool if not empty[index]})
            raise MmcosError(
                f'there are too few unrelated images with an object ({count}) to split; '
                'label more, loosen --group, or pass --val 0 --test 0'
            )


def _new_shares(settings: SplitSettings, present: set[str], count: int) -> dict[str, float]:
    """The splits to take out of the training images."""
    shares = {
        'val': DEFAULT_SHARE if DEFAULT_SHARE * count >= _MIN_VAL else 0,
        'test': DEFAULT_SHARE if present == {'train'} else 0,
    }
    for split, asked in (('val', settings.val), ('test', settings.test)):
        if asked is not None and split in present:
            raise MmcosError(f'the source already has a {split} split; add --resplit to make a new one')
        shares[split] = shares[split] if asked is None else asked
    return {split: share for split, share in shares.items() if share and split not in present}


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


def divide(groups: Sequence[int], empty: Sequence[bool], shares: Mapping[str, float], seed: int) -> list[str]:
    """Each image's split. Every split gets near its share of the images with an object, and of the empty ones."""
    sizes: dict[int, list[int]] = defaultdict(lambda: [0, 0])
    for group, is_empty in zip(groups, empty):
        sizes[group][is_empty] += 1
    totals = len(empty) - sum(empty), sum(empty)
    shuffler, order = random.Random(seed), list(sizes)

    def unevenness(split: str, counts: Sequence[int]) -> float:
        return sum(count**2 / total for count, total in zip(counts, totals) if total) / shares[split]

    def draw() -> tuple[float, dict[int, str]]:
        shuffler.shuffle(order)
        counts, places = dict.fromkeys(shares, [0, 0]), {}
        for group in order:
            after = {split: [a + b for a, b in zip(counts[split], sizes[group])] for split in shares}
            split = min(shares, key=lambda s: unevenness(s, after[s]) - unevenness(s, counts[s]))
            counts[split], places[group] = after[split], split
        # A split with no object can be neither trained on nor scored.
        return sum(unevenness(split, c) + 10 * (not c[0]) for split, c in counts.items()), places

    # Many small groups come out even in any order. A few large ones need several tries.
    draws = (draw() for _ in range(max(1, min(_MAX_DRAWS, 20_000 // len(order)))))
    places = min(draws, key=lambda result: result[0])[1]
    return [places[group] for group in groups]
