"""Keeping a model's training images out of its scores."""

from collections.abc import Sequence

from mmcos.errors import MmcosError, name_some
from mmcos.folders.benchmarks import is_public
from mmcos.folders.copies import fingerprints, known_copies
from mmcos.folders.pairing import Pair, Sets, all_pairs
from mmcos.log import logger


def seen_among(pairs: Sequence[Pair], seen: Sequence[str]) -> list[Pair]:
    """The pairs that are copies of the images with these fingerprints."""
    return [pair for pair, is_copy in zip(pairs, known_copies(seen, fingerprints(pairs))) if is_copy]


def trained_among(sets: Sets, seen: Sequence[str]) -> list[str]:
    """The paths of the images to leave out, as copies of those `seen`. Public benchmarks keep their lists."""
    own = all_pairs({name: pairs for name, pairs in sets.items() if not is_public(name)}) if seen else []
    images = [str(pair.image) for pair in own]
    trained = [path for path, is_copy in zip(images, known_copies(seen, fingerprints(images))) if is_copy]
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
    return trained
