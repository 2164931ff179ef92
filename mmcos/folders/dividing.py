"""Holding pairs out of training, so that related ones stay together. Training and `prepare` both do it here."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from mmcos.errors import MmcosError, name_some
from mmcos.folders.copies import copy_groups, hashes, known_copies
from mmcos.folders.layouts import DataFolder
from mmcos.folders.leaks import seen_among
from mmcos.folders.looks import Look, look_at
from mmcos.folders.pairing import Pair, Sets, all_pairs

VAL_FRACTION = 0.05
# Fewer images would choose a model by luck.
VAL_AT_LEAST = 30
# A validation set grows to that size only if training keeps the rest of this.
_AFFORDABLE = 0.2


class Division(NamedTuple):
    train: Sets
    val: Sets
    notices: tuple[str, ...] = ()  # what became of pairs in the `val` folder that do not validate


def divide(
    data: DataFolder,
    val_fraction: float = VAL_FRACTION,
    val_seed: int = 0,
    val_at_least: int = VAL_AT_LEAST,
    trained_on: Sequence[str] = (),
    validated_on: Sequence[str] = (),
) -> Division:
    """Every pair outside the test sets either trains or validates.

    The user's `val` folder validates if it can. Otherwise it trains too, and a slice of the whole is held out.

    Args:
        val_fraction: the slice's share. 0 turns validation off.
        val_at_least: fewer images do not validate, and nor do images that show no object at all.
        trained_on: the fingerprints of the images that a model to be tuned has learned. They never validate.
        validated_on: those that chose it, which are the slice again if enough of them are here.
    """
    if not 0 <= val_fraction < 1:
        raise MmcosError(f'val_fraction is {val_fraction}; use a share from 0 to below 1, such as 0.05.')
    train, own = data.sets('train'), all_pairs(data.sets('val'))
    # Two folders may use the same names.
    own = [replace(pair, name=f'val/{pair.name}') for pair in own]
    sets = {**train, 'val': [*train.get('val', ()), *own]}
    pairs = all_pairs(sets)
    notices: tuple[str, ...] = ()
    look = partial(look_at, scribble=data.has_scribbles('train'))
    learned = set(seen_among(pairs, trained_on)) if val_fraction else set()

    def can_validate(held: Sequence[Pair]) -> bool:
        return len(held) >= val_at_least and not all(one.is_empty for one in look(held))

    if own and val_fraction:
        seen = known_copies(look(all_pairs(train)), look(own))
        copies = {pair: pair.image for pair, is_copy in zip(own, seen) if is_copy or pair in learned}
        if can_validate(unseen := [pair for pair in own if pair not in copies]):
            named = (
                f'Training images and their copies train, and do not validate: {name_some(copies.values())}.'
            )
            return _parted(sets, unseen, (named,) if copies else ())
    if own:
        why = f'validating takes {val_at_least} new images, some with an object'
        why = why if val_fraction else 'validation is off'
        notices = (f'The {len(own):,} pairs of the val folder join the training set, as {why}.',)
    new = [pair for pair in pairs if pair not in learned]
    if val_fraction and can_validate(again := seen_among(new, validated_on)) and len(again) < len(pairs) / 2:
        return _parted(sets, again, notices)
    if not (count := validation_size(len(new), val_fraction * len(new), val_at_least)):
        return _parted(sets, (), notices)
    looks = look(new)
    held = hold_out(looks, copy_groups(looks), count, val_seed, val_at_least)
    return _parted(sets, (pair for pair, is_held in zip(new, held) if is_held), notices)


def divide_by_position(data: DataFolder, val_fraction: float, val_seed: int) -> Division:
    """The pairs of a stopped run of checkpoint format 1: a seeded shuffle, which ignores a `val` folder."""
    pairs = all_pairs(sets := data.sets('train'))
    count = min(round(len(pairs) * val_fraction), len(pairs) - 1)
    return _parted(sets, (pairs[i] for i in np.random.default_rng(val_seed).permutation(len(pairs))[:count]))


def divide_by_hashes(
    data: DataFolder, trained_on: Collection[str], validated_on: Collection[str]
) -> Division:
    """The pairs of a stopped run of checkpoint format 2. Its `trained_on` also holds a warm start's images."""

    def among(sets: Sets, known: set[str]) -> Sets:
        pairs = all_pairs(sets)
        found = hashes([pair.image for pair in pairs])
        return _parted(sets, (pair for pair, one in zip(pairs, found) if one in known)).val

    train = data.sets('train')
    trained, chose = ({Look.of(one).hash.hex() for one in stored} for stored in (trained_on, validated_on))
    return Division(among(train, trained - chose), among(data.sets('val') or train, chose))


def _parted(sets: Sets, held: Iterable[Pair], notices: tuple[str, ...] = ()) -> Division:
    out = set(held)
    train, val = (
        {name: kept for name, pairs in sets.items() if (kept := [p for p in pairs if (p in out) == side])}
        for side in (False, True)
    )
    return Division(train, val, notices)


def validation_size(total: int, wanted: float, at_least: int = VAL_AT_LEAST) -> int:
    """How many of `total` pairs validate: those wanted, more to reach the minimum, or none."""
    if not wanted or (round(wanted) < at_least and at_least > _AFFORDABLE * total):
        return 0
    return max(round(wanted), at_least)


def hold_out(
    looks: Sequence[Look], groups: Sequence[int], count: int, seed: int, at_least: int = 1
) -> list[bool]:
    """Choose about `count` images, in whole groups, with their share of those that show no object.

    A group's content and the seed decide its turn, so one more image moves hardly any other. None is chosen
    if a side would have no object, or if the groups are so large that training would lose too much.
    """
    sizes: dict[int, np.ndarray] = defaultdict(lambda: np.zeros(2, int))
    names = dict(sorted(zip(groups, (look.identity for look in looks)), reverse=True))
    for group, look in zip(groups, looks):
        sizes[group][int(look.is_empty)] += 1
    total, objects = len(looks), sum(not look.is_empty for look in looks)
    if not count or not objects:
        return [False] * total
    share = max(1, round(count * objects / total))
    quota, taken, rest = np.array([share, count - share]), np.zeros(2, int), []
    for group in sorted(sizes, key=lambda group: hashlib.sha256(b'%d ' % seed + names[group]).digest()):
        if (taken + sizes[group] <= quota).all():
            taken += sizes[group]
        else:
            rest.append(group)
    # What is still missing is less than any group that is left.
    while choices := [group for group in rest if taken[0] or sizes[group][0]]:
        misses = ((quota - taken - np.array([sizes[group] for group in choices])) ** 2).sum(axis=1)
        if taken[0] and taken.sum() >= at_least and misses.min() >= ((quota - taken) ** 2).sum():
            break
        taken += sizes[choices[misses.argmin()]]
        rest.remove(choices[misses.argmin()])
    fits = taken[0] < objects and at_least <= taken.sum() <= (total + count) / 2
    kept = set(rest if fits else sizes)
    return [group not in kept for group in groups]
