"""Which pairs train, and which validate."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mmcos.errors import MmcosError
from mmcos.folders.copies import copy_groups, fingerprints, known_copies
from mmcos.folders.layouts import find_sets, remembering
from mmcos.folders.pairing import Pair, Pairing, Sets, all_pairs, read_truth


def split_pairs(
    data_root: str | Path,
    task: str = 'custom',
    split: str = 'train',
    val_fraction: float = 0.05,
    val_seed: int = 0,
    val_at_least: int = 10,
    split_by: str = 'content',
) -> Sets:
    """The pairs of 'train', 'val' or 'test', by set.

    'val' is the user's own folder, without copies of training images, or else a slice of the training set.

    Args:
        val_fraction: the share to hold out. 0 turns validation off.
        val_at_least: fewer images do not validate, and nor does a slice with no object in it.
        split_by: 'content' keeps copies together, and an added image moves no unrelated one. 'position'
            is a seeded shuffle, with which runs that began under it resume.
    """
    if not 0 <= val_fraction < 1:
        raise MmcosError(f'val_fraction is {val_fraction}; use a share from 0 to below 1, such as 0.05.')
    if split_by not in ('content', 'position'):
        raise MmcosError(f"split_by is {split_by!r}; choose 'content' or 'position'.")
    with remembering():
        sets = _whole(find_sets(data_root, task, 'train' if split == 'val' else split))
        if split == 'test':
            return sets
        own = _whole(find_sets(data_root, task, 'val')) if val_fraction and split_by == 'content' else {}
    pairs = all_pairs(sets)
    if own and split == 'train':
        return sets
    if own:
        unseen = _select(own, [not is_copy for is_copy in copies_of(pairs, all_pairs(own))])
        return unseen if len(all_pairs(unseen)) >= val_at_least else {}
    if split_by == 'position':
        count = min(round(len(pairs) * val_fraction), len(pairs) - 1)
        held = (np.argsort(np.random.default_rng(val_seed).permutation(len(pairs))) < count).tolist()
    else:
        held = _by_content(pairs, val_fraction, val_seed, val_at_least, scribble=task == 'scribble')
    return _select(sets, [is_held == (split == 'val') for is_held in held])


def copies_of(known: Sequence[Pair], queries: Sequence[Pair]) -> list[bool]:
    """Whether each query's image is a copy of a known pair's."""
    return known_copies(*(fingerprints([pair.image for pair in pairs]) for pairs in (known, queries)))


def _whole(sets: dict[str, Pairing]) -> Sets:
    if orphans := [path for pairing in sets.values() for path in pairing.orphans]:
        raise MmcosError(f'{orphans[0]} has no mask. `mmcos check-data` lists all such files.')
    return {name: pairing.pairs for name, pairing in sets.items()}


def _select(sets: Sets, keep: Sequence[bool]) -> Sets:
    flags = iter(keep)
    return {name: kept for name, pairs in sets.items() if (kept := [pair for pair in pairs if next(flags)])}


def _by_content(pairs: list[Pair], fraction: float, seed: int, at_least: int, scribble: bool) -> list[bool]:
    none = [False] * len(pairs)
    if not fraction or len(pairs) <= at_least:
        return none
    hashes = fingerprints([pair.image for pair in pairs])
    groups = copy_groups(hashes)
    # The lowest fingerprint speaks for its group.
    keys = dict(sorted(zip(groups, hashes), reverse=True))
    digests = (hashlib.sha256(f'{seed} {keys[group]}'.encode()).digest() for group in groups)
    held = [int.from_bytes(digest[:8], 'big') < fraction * 2**64 for digest in digests]
    chosen = [pair for pair, is_held in zip(pairs, held) if is_held]
    # One large group of copies may be drawn, and leave little to train on.
    fits = at_least <= len(chosen) < len(pairs) * max(0.5, (1 + fraction) / 2)
    return held if fits and any((read_truth(pair, scribble) == 1).any() for pair in chosen) else none
