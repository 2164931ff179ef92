"""EXIF orientation: 1 is upright, 2 to 4 are flips, and 5 to 8 also swap the axes."""

import os
import struct
from pathlib import Path

import numpy as np
from PIL import Image

ORIENTATION_TAG = 274


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    if orientation > 4:
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return pixels


def stored(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """The reverse of `upright`."""
    return upright(pixels, {6: 8, 8: 6}.get(orientation, orientation))


def valid_orientation(value: int | None) -> int:
    return int(value) if value is not None and value in range(1, 9) else 1


def exif_orientation(data: bytes | None) -> int:
    if not data:
        return 1
    exif = Image.Exif()
    try:
        exif.load(data)
        return valid_orientation(exif.get(ORIENTATION_TAG))
    except Exception:  # viewers, too, show a photo with broken metadata as it is stored
        return 1


def png_exif(path: Path) -> bytes | None:
    """A PNG may keep its EXIF after the pixels, where Pillow finds it only by decoding them all."""
    with path.open('rb') as file:
        file.seek(8)
        while len(start := file.read(8)) == 8:
            length, kind = struct.unpack('>I4s', start)
            if kind == b'eXIf':
                return file.read(min(length, 2**20))
            if kind == b'IEND' or not kind.isalpha():
                break
            file.seek(length + 4, os.SEEK_CUR)
    return None
