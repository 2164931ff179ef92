"""Telling, cheaply, what kind of labels a folder holds."""

import re
from dataclasses import dataclass
from pathlib import Path

from mmcos.folders.walking import walk

VOC_MASKS = 'SegmentationClass'
_YOLO_ROW = re.compile(rb'(\xef\xbb\xbf)?\s*\d+(\.0*)?([ \t]+-?\d*\.?\d+(e[-+]?\d+)?){4,}', re.I)
# Each format's file type, and the keys that its files hold.
_KEYS: dict[str, tuple[str, list[bytes]]] = {
    'labelme': ('.json', [b'"shapes"', b'"imagePath"']),
    'COCO': ('.json', [b'"images"', b'"annotations"', b'"categories"']),
    'CVAT XML': ('.xml', [b'<annotations>', b'<image ']),
    'Label Studio JSON': ('.json', [b'"from_name"', b'"to_name"']),
    'VOC XML': ('.xml', [b'<annotation', b'<bndbox>']),
}
# Where a folder holds several, the first is read.
_ORDER = ('VOC', 'labelme', 'COCO', 'YOLO', 'CVAT XML', 'Label Studio JSON', 'VOC XML')


@dataclass(frozen=True)
class Export:
    format: str
    files: list[Path]  # everything in the folder, whatever its type


def annotation_format(root: str | Path) -> str | None:
    """The name of the format that a folder's annotations are in, or None if it has none."""
    export = find_export(Path(root)) if Path(root).is_dir() else None
    return export.format if export else None


def find_export(place: Path) -> Export | None:
    files = [place] if place.is_file() else [path for _, _, files in walk(place) for path in files]
    for name in _ORDER:
        if any(is_of_format(path, name) for path in files):
            return Export(name, files)
    return None


def is_of_format(path: Path, name: str) -> bool:
    if name == 'VOC':
        return VOC_MASKS in path.parts[:-1] and path.suffix.lower() == '.png'
    suffix, keys = _KEYS.get(name, ('.txt', []))
    if path.suffix.lower() != suffix or not path.is_file():
        return False
    with path.open('rb') as file:
        data = file.read(200 if name == 'YOLO' else -1)
    return bool(_YOLO_ROW.match(data)) if name == 'YOLO' else all(key in data for key in keys)
