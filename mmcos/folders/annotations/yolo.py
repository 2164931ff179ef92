"""YOLO: one text file for each image, with a class and a polygon on each line."""

from pathlib import Path

import yaml

from mmcos.errors import MmcosError, first_line
from mmcos.folders.annotations.coco import polygon_shape
from mmcos.folders.annotations.formats import Export, is_of_format
from mmcos.folders.annotations.items import Item, Labelled, Shape, as_points, malformed, read_text
from mmcos.folders.annotations.photos import Photos, path_parts


def read_yolo(export: Export, photos: Photos) -> Labelled:
    names, splits = _read_settings(export, photos)
    found = Labelled('YOLO')
    for path in export.files:
        if path.suffix.lower() != '.txt':
            continue
        written = '/'.join('images' if part == 'labels' else part for part in path.with_suffix('').parts)
        if image := photos.find(written, path, photos.split(path)):
            with malformed(path):
                shapes = [
                    _shape(line.split(), names) for line in read_text(path).splitlines() if line.strip()
                ]
            split = splits.get(image, photos.split(image) or photos.split(path))
            found.items.append(Item(image, path, shapes, split))
        elif is_of_format(path, 'YOLO'):
            found.absent.append(str(path))
    # No file means no object, but not for a stray figure, nor for a split that has no labels at all.
    folders = {item.image.parent for item in found.items}
    labelled = {item.split for item in found.items}
    for other in photos.others(found.items):
        item = Item(other.image, other.image, (), splits.get(other.image, other.split))
        in_set = item.image.parent in folders or 'images' in item.image.relative_to(photos.folder).parts
        (found.items if in_set and item.split in labelled else found.unlabelled).append(item)
    return found


def _shape(row: list[str], names: dict[str, str]) -> Shape:
    index = str(int(float(row[0])))
    numbers = [float(number) for number in row[1:]]
    points = as_points(numbers[: len(numbers) // 2 * 2])  # a model's own output ends in a confidence
    if len(points) < 2 or abs(points - 0.5).max() > 1:
        raise ValueError('a line must hold a class, then points as shares of the width and height')
    return polygon_shape(names.get(index, index), [points], relative=True)


def _read_settings(export: Export, photos: Photos) -> tuple[dict[str, str], dict[Path, str | None]]:
    """The classes' names by number, and the split of each image that `data.yaml` places."""
    names: dict[str, str] = {}
    claims: dict[Path, set[str]] = {}
    for path in export.files:
        if path.name in ('classes.txt', 'obj.names') and not names:
            names = {str(index): line.strip() for index, line in enumerate(read_text(path).splitlines())}
        if path.suffix.lower() not in ('.yaml', '.yml') or 'names' not in (text := read_text(path)):
            continue
        try:
            settings = yaml.load(text, yaml.BaseLoader)  # all as text, so that a class `no` is not False
        except yaml.YAMLError as error:
            raise MmcosError(f'{path} cannot be read: {first_line(error)}') from error
        with malformed(path):
            listed = settings.get('names') or {}
            pairs = listed.items() if isinstance(listed, dict) else enumerate(listed)
            names = {str(index): name.strip() for index, name in pairs} or names
            for split in ('train', 'val', 'test'):
                places = settings.get(split) or settings.get(split.title()) or []
                for place in [places] if isinstance(places, str) else places:
                    for image in _images_at(place, path.parent, photos):
                        claims.setdefault(image, set()).add(split)
    # People with no validation set give their training images for both.
    return names, {
        image: 'train' if 'train' in splits else min(splits, key=('val', 'test').index)
        for image, splits in claims.items()
    }


def _images_at(written: str, folder: Path, photos: Photos) -> list[Path]:
    """The images in a folder or a list file. Its path may begin on another machine, or with a stray `..`."""
    parts = [part for part in path_parts(written) if part != '..']
    tails = (folder.joinpath(*parts[start:]) for start in range(len(parts)))
    place = next((tail for tail in tails if tail.exists()), None)
    if place is None:
        return []
    if place.is_dir():
        return [path for path in photos.paths if path.is_relative_to(place)]
    return [image for line in read_text(place).splitlines() if (image := photos.find(line, place))]
