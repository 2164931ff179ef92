"""Telling masks from photos by what they hold."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np

from mmcos.errors import MmcosError
from mmcos.imaging.decoding import decode

Item = TypeVar('Item')
_SIDE = 128
_SAMPLE = 5


def spread(items: Sequence[Item], limit: int) -> list[Item]:
    """At most `limit` items, from the first to the last."""
    return [items[index] for index in np.linspace(0, len(items) - 1, min(limit, len(items)), dtype=int)]


def holds_masks(files: Sequence[Path], if_unreadable: bool = False) -> bool:
    """Whether files of one kind are masks, by the majority of a few."""
    sample, votes = spread(files, _SAMPLE), []
    for path in sample:
        try:
            votes.append(looks_like_mask(path))
        except MmcosError:
            continue  # the checks name it
        if 2 * votes.count(votes[-1]) > len(sample):
            break
    return 2 * sum(votes) > len(votes) if votes else if_unreadable


def looks_like_mask(path: Path) -> bool:
    """A mask is made of flat areas. A photo, however grey or dark, has shading and noise."""
    decoded = decode(path, at_least=(2 * _SIDE, 2 * _SIDE))
    height, width = decoded.pixels.shape[:2]
    pixels = decoded.pixels[:: max(1, height // _SIDE), :: max(1, width // _SIDE)]
    pixels = np.atleast_3d(pixels if decoded.palette is None else decoded.palette[pixels]).astype(np.float32)
    if pixels.shape[2] in (2, 4):
        colours, alpha = pixels[..., :-1], pixels[..., -1:]
        pixels = colours * (alpha > 0) if np.ptp(colours) else alpha
    flat = (pixels[:, 1:] == pixels[:, :-1]).all(axis=2).mean() if width > 1 else 1
    # Labels of any number, and soft edges. A small object on a plain backdrop is as flat, but has more colours.
    if flat > 0.9 and len(np.unique(pixels @ 256.0 ** np.arange(pixels.shape[2]))) <= 256:
        return True
    # Fine lines and JPEG noise are not flat, but leave little between dark and bright.
    level = pixels.max(axis=2)
    level = (level - level.min()) / (np.ptp(level) or 1)
    bright, between = (level > 0.85).mean(), ((level > 0.15) & (level <= 0.85)).mean()
    return bool(flat > 0.3 and between < min(0.25, 2 * bright, 2 * (1 - bright - between)))
