"""Telling masks from photos by what they hold."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np

from mmcos.errors import MmcosError
from mmcos.imaging.decoding import decode

Item = TypeVar('Item')
_SIDE = 128
_SAMPLE = 5
_BLACK = 0.02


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
    same, level = ~np.diff(pixels, axis=1, prepend=pixels[:, :1]).any(axis=2), pixels.max(axis=2)
    dark = level < (level.min() + level.max()) / 2
    # A part against a bright light has flat surroundings, but it is neither black nor flat itself.
    if dark.any() and np.median(level[dark]) > _BLACK * level.max():
        inside = cv2.erode(dark.view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)
        if inside.any() and np.mean(same, where=inside) < 0.8:
            return False
    # Labels of any number, and soft edges. A small object on a plain backdrop is as flat, but has more colours.
    if same.mean() > 0.9 and len(np.unique(pixels @ 256.0 ** np.arange(pixels.shape[2]))) <= 256:
        return True
    # Fine lines and JPEG noise are not flat, but leave little between dark and bright.
    level = (level - level.min()) / (np.ptp(level) or 1)
    bright, between = (level > 0.85).mean(), ((level > 0.15) & (level <= 0.85)).mean()
    return bool(same.mean() > 0.3 and between < min(0.25, 2 * bright, 2 * (1 - bright - between)))
