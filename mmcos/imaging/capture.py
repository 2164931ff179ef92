"""When a photo or a video was taken, by its camera's clock."""

import re
from contextlib import suppress
from pathlib import Path

from PIL import ExifTags, Image

from mmcos.imaging.decoding import IMAGE_SUFFIXES
from mmcos.imaging.video import creation_time

_TAGS = (ExifTags.Base.DateTimeOriginal, ExifTags.Base.DateTimeDigitized)
_STAMP = re.compile(r'([1-9]\d{3})\D(\d\d)\D(\d\d)\D(\d\d:\d\d:\d\d)')


def capture_time(path: Path) -> str:
    """`2024-05-17 06:30:00`, or empty. The file's own date is no stand-in, as copying changes it."""
    stamp = _exif_time(path) if path.suffix.lower() in IMAGE_SUFFIXES else creation_time(path)
    return '{}-{}-{} {}'.format(*found.groups()) if (found := _STAMP.match(stamp)) else ''


def _exif_time(path: Path) -> str:
    with suppress(Exception), Image.open(path) as image:  # broken metadata must not cost a photo its verdict
        # The base class's method, since a PNG's own would decode the pixels.
        tags = Image.Image.getexif(image).get_ifd(ExifTags.IFD.Exif)
        return next((str(tags[tag]) for tag in _TAGS if tags.get(tag)), '')
    return ''
