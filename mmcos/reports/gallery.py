"""The gallery of `predict --objects`: one page over a small picture of each find. An ONNX install has no Jinja."""

import hashlib
import json
import math
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import cv2
import numpy as np

from mmcos.imaging.resizing import shrink
from mmcos.imaging.sheets import MARK, Tile, draw_sheet, to_jpeg
from mmcos.log import printable
from mmcos.reports.text import write_bytes, write_text

GALLERY = 'gallery.html'
# Hidden, like the job's journal, so that no command takes these pictures for photos.
_PICTURES = '.mmcos-gallery'
_SIDE = 280


class Find(NamedTuple):
    """A photo or a video that holds an object."""

    name: str
    place: str  # its absolute path
    confidence: float
    objects: int
    note: str  # when it was taken, or where in the video


def write_find(
    out: Path,
    name: str,
    boxes: Sequence[Sequence[int]],
    size: tuple[int, int],
    read: Callable[[tuple[int, int]], np.ndarray],
) -> None:
    """Draw the photo with its boxes, beside a close view of the first one. With no boxes, remove the picture.

    Args:
        boxes: (left, top, width, height) in a photo of `size`, the surest first.
        read: gives the RGB photo, at this (height, width) or larger.
    """
    if not boxes:
        return remove_find(out, name)
    left, top, width, height = boxes[0]
    span = min(max(1.5 * width, 1.5 * height, min(size) / 5), max(size))
    scale = min(_SIDE / span, 1)
    photo = read((math.ceil(size[0] * scale), math.ceil(size[1] * scale)))
    scale = len(photo) / size[0]
    y, x = (
        round(scale * max(min(centre - span / 2, length - span), 0))
        for centre, length in zip((top + height / 2, left + width / 2), size)
    )
    side = math.ceil(scale * span)
    whole, close = shrink(photo, _SIDE), photo[y : y + side, x : x + side]
    scale = max(whole.shape[:2]) / max(size)
    for left, top, width, height in (np.multiply(box, scale).round().astype(int).tolist() for box in boxes):
        cv2.rectangle(whole, (left - 2, top - 2), (left + width + 1, top + height + 1), MARK, 1)
    write_bytes(
        out / _PICTURES / f'{_key(name)}.jpg', to_jpeg(draw_sheet([[Tile(whole), Tile(close)]], _SIDE))
    )


def remove_find(out: Path, name: str) -> None:
    (out / _PICTURES / f'{_key(name)}.jpg').unlink(missing_ok=True)


def write_gallery(out: Path, finds: Iterable[Find], files: int) -> None:
    """`files` is how many were judged. The page draws only the finds in view."""
    folder = os.path.abspath(out)
    rows = [
        [printable(one.name), _link(one.place, folder), _key(one.name), one.confidence, one.objects, one.note]
        for one in sorted(finds, key=lambda one: -one.confidence)
    ]
    # No name can then end the script's element.
    data = json.dumps(dict(files=files, pictures=_PICTURES, finds=rows)).replace('<', r'\u003c')
    style, page = (Path(__file__).with_name(name).read_text('utf-8') for name in ('report.css', GALLERY))
    write_text(out / GALLERY, page.replace('/* style */', style).replace('"data"', data))


def _key(name: str) -> str:
    return hashlib.sha256(os.fsencode(name)).hexdigest()[:16]


def _link(place: str, folder: str) -> str:
    """Relative, so that it holds when both folders move, or are seen from another machine."""
    try:
        return quote(os.fsencode(os.path.relpath(place, folder).replace(os.sep, '/')))
    except ValueError:  # on another drive
        return Path(place).as_uri()
