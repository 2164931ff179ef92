"""Keeping a model's training images out of its scores."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from mmcos.errors import MmcosError, name_some
from mmcos.folders.benchmarks import is_public
from mmcos.folders.copies import Scenes, known_copies
from mmcos.folders.looks import Look, look_at
from mmcos.folders.pairing import Pair, Sets, all_pairs
from mmcos.log import logger

# In bits, for a hash that has no detail to confirm it.
_NEAR, _NEARLY_EQUAL = 20, 2


def trained_among(sets: Sets, seen: Sequence[str]) -> list[str]:
    """The paths of the images to leave out, as copies of those `seen`. Public benchmarks keep their lists."""
    copies, doubtful = _compare(all_pairs({n: pairs for n, pairs in sets.items() if not is_public(n)}), seen)
    trained = [str(pair.image) for pair in copies]
    if trained and len(trained) == len(all_pairs(sets)):
        raise MmcosError(
            f'The model was trained on all {len(trained):,} of these images, or on copies of them, so a score '
            'would mean nothing. Give it other images, or add --keep-trained to score these anyway.'
        )
    if trained:
        logger.warning(
            f'{len(trained):,} of {len(all_pairs(sets)):,} images are left out, as the model was trained on them '
            f'or on copies of them ({name_some(trained)}). --keep-trained scores them too.'
        )
    if doubtful:
        logger.warning(
            f'{len(doubtful):,} images resemble training images, as photos of one scene do, and are scored '
            f'({name_some(pair.image for pair in doubtful)}). The model is too old to tell whether they are copies.'
        )
    return trained


def seen_among(pairs: Sequence[Pair], seen: Sequence[str]) -> list[Pair]:
    """The pairs that are copies of the images with these fingerprints."""
    return _compare(pairs, seen)[0]


def _compare(pairs: Sequence[Pair], seen: Sequence[str]) -> tuple[list[Pair], list[Pair]]:
    """The copies, and those that may be."""
    if not (pairs and seen):
        return [], []
    known = [Look.of(fingerprint) for fingerprint in seen]
    looks = look_at([pair if pair.masks else pair.image for pair in pairs])
    copies = np.array(known_copies([look for look in known if look.detail], looks))
    near = np.zeros_like(copies)
    if bare := {look.hash for look in known} - {look.hash for look in known if look.detail}:
        near, believed = _by_hash_alone(sorted(bare), [look.hash for look in looks])
        copies |= believed
    return list(compress(pairs, copies)), list(compress(pairs, near & ~copies))


def _by_hash_alone(known: list[bytes], queries: list[bytes]) -> tuple[np.ndarray, np.ndarray]:
    """Where a known hash is near, and where that is believed: not if it fires for every photo of a scene."""
    scenes = Scenes([Look(code, b'', b'', b'') for code in (*known, *queries)])
    equal, distances, rare = set(known), [], []
    for index, code in enumerate(queries, len(known)):
        others, apart = scenes.around(index)
        distances.append(0 if code in equal else apart[others < len(known)].min(initial=_NEAR + 1))
        rare.append(not scenes.is_fixed(index, others))
    nearest = np.array(distances)
    # By chance, hashes are nearly equal about as often as equal, or many photos share a few hashes.
    counts, matched = np.bincount(nearest), len(equal.intersection(queries))
    exact = (nearest == 0) & (matched > max(3 * counts[1 : _NEARLY_EQUAL + 1].sum(), counts[0] / 2))
    return nearest <= _NEAR, exact | ((nearest <= _NEAR) & rare)
