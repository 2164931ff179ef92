"""YOLO: one text file for each image, with a class and a polygon, a box or keypoints on each line."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import yaml

from mmcos.errors import MmcosError, first_line, name_some
from mmcos.folders.annotations.claims import claimed_photos, settle
from mmcos.folders.annotations.formats import Export, malformed, read_text
from mmcos.folders.annotations.items import Item, Labelled, Notice, all_or_faults
from mmcos.folders.annotations.photos import Photos, path_parts
from mmcos.folders.annotations.shapes import Shape, as_points, rectangle

# Fewer lines may fit the pattern of keypoints by chance: wholly, or in part.
_FEW_ROWS, _MANY_ROWS = 4, 10


@dataclass
class _Settings:
    names: dict[str, str] = field(default_factory=dict)  # by number
    splits: dict[Path, str] = field(default_factory=dict)  # of the images that `data.yaml` places
    has_keypoints: bool = False
    has_outlines: bool = False


def read_yolo(export: Export, photos: Photos) -> Labelled:
    settings = _read_settings(export, photos)
    paths = [
        path
        for path, kind in export.files.items()
        if kind == 'YOLO' or (path.suffix.lower() == '.txt' and photos.has(path.stem))
    ]
    files = dict(zip(paths, all_or_faults(_read_rows, paths, 'Reading labels')))
    rows = [row[1:] for file in files.values() for row in file]
    table = np.array(rows) if len(set(map(len, rows))) == 1 else np.empty((0, 0))
    has_keypoints = settings.has_keypoints or _has_visibility(table)
    claims = []
    for path, file in files.items():
        with malformed(path):
            shapes = [_shape(row, settings.names, has_keypoints) for row in file]
        claims.append(
            (_photo_path(path, photos.root), Item(path, path, shapes, photos.split(path), in_shares=True))
        )
    found = settle('YOLO', claims, photos)
    found.place(settings.splits)
    if not (has_keypoints or settings.has_outlines):
        found.notices += _doubts(table, paths)
    return found


def _photo_path(label: Path, root: Path) -> str:
    """As in ultralytics, `images` stands where the label's path has its last `labels`."""
    inside = label.relative_to(root) if label.is_relative_to(root) else label
    above, found, below = f'/{inside.with_suffix("").as_posix()}'.rpartition('/labels/')
    return f'{above}/images/{below}'[1:] if found else label.stem


def _read_rows(path: Path) -> list[list[float]]:
    with malformed(path):
        return [list(map(float, line.split())) for line in read_text(path).splitlines() if line.strip()]


def _has_visibility(table: np.ndarray) -> bool:
    """Whether each line is a box, and then keypoints that each end in 0, 1 or 2."""
    flags = table[:, 6::3]
    return (
        flags.size > 0 and table.shape[1] % 3 == 1 and bool(np.isin(flags, (0, 1, 2)).all() and flags.any())
    )


def _doubts(table: np.ndarray, paths: list[Path]) -> list[Notice]:
    """Keypoints of two numbers each read like a polygon whose first two points are a box's centre and size."""
    if len(table) < _FEW_ROWS or table.shape[1] < 6 or table.shape[1] % 2:
        return []
    points = table.reshape(len(table), -1, 2)
    inside = ((abs(points - points[:, :1]) <= 0.55 * points[:, 1:2]) | (points <= 0)).all(axis=2)
    if not inside[:, 2:].all():
        return []
    what = 'lines that could be a box with keypoints'
    cure = 'If they are keypoints, say so with kpt_shape in data.yaml; if outlines, with `task: segment`'
    # An outline's second point lies beside the others. A size has no reason to.
    if inside[:, 1].mean() < 0.5:
        raise MmcosError(f'there are {what} in {name_some(paths)}. {cure}')
    return [Notice(f'Took for outlines {what}', paths, cure)] * (len(table) >= _MANY_ROWS)


def _shape(row: list[float], names: dict[str, str], has_keypoints: bool) -> Shape:
    index, numbers = str(int(row[0])), row[1 : 5 if has_keypoints else None]
    points = as_points(numbers[: len(numbers) // 2 * 2])  # a model's own output ends in a confidence
    if len(points) < 2 or abs(points - 0.5).max() > 1:
        raise ValueError('a line must hold a class, then points as shares of the width and height')
    if len(points) > 2:
        return Shape(names.get(index, index), 'area', [points])
    centre, size = points
    return Shape(names.get(index, index), 'box', [rectangle(centre + np.outer([-0.5, 0.5], size))])


def _read_settings(export: Export, photos: Photos) -> _Settings:
    found = _Settings()
    for path in export.files:
        if path.name in ('classes.txt', 'obj.names') and not found.names:
            found.names = {
                str(n): line.strip() for n, line in enumerate(read_text(path).strip().splitlines())
            }
        if path.suffix.lower() not in ('.yaml', '.yml') or 'names' not in read_text(path, errors='replace'):
            continue
        try:
            settings = yaml.load(read_text(path), yaml.BaseLoader)  # all as text: a class `no` is not False
        except yaml.YAMLError as error:
            raise MmcosError(f'{path} cannot be read: {first_line(error)}') from error
        with malformed(path):
            listed = settings.get('names') or {}
            pairs = listed.items() if isinstance(listed, dict) else enumerate(listed)
            found.names = {str(index): name.strip() for index, name in pairs} or found.names
            found.has_keypoints |= 'kpt_shape' in settings
            found.has_outlines |= settings.get('task') == 'segment'
            # People with no validation set give their training images for both, so those come last.
            for split in ('test', 'val', 'train'):
                places = settings.get(split) or settings.get(split.title()) or []
                for place in [places] if isinstance(places, str) else places:
                    found.splits |= dict.fromkeys(_images_at(place, path.parent, photos), split)
    return found


def _images_at(written: str, folder: Path, photos: Photos) -> list[Path]:
    """The images in a folder or a list file. Its path may begin on another machine, or with a stray `..`."""
    parts = [part for part in path_parts(written) if part != '..']
    tails = (folder.joinpath(*parts[start:]) for start in range(len(parts)))
    place = next((tail for tail in tails if tail.exists()), None)
    if place is None or place.is_dir():
        return photos.below(place) if place else []
    claims = [(line, Item(place, place)) for line in read_text(place).splitlines()]
    return list(filter(None, claimed_photos(claims, photos)))
