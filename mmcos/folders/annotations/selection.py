"""Which images go into a dataset, and a notice for each that is left out, ends empty or rests on an assumption."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from mmcos.errors import MmcosError, name_some
from mmcos.folders.annotations.assumptions import DrawSettings
from mmcos.folders.annotations.items import BACKGROUND, Item, Labelled, Notice, is_no_object
from mmcos.folders.annotations.photos import Photos
from mmcos.folders.annotations.reading import BOXES_ONLY
from mmcos.folders.annotations.shapes import Shape
from mmcos.folders.layouts import masks_among
from mmcos.folders.provenance import HOW_TO_CHECK


def add_empty(found: Labelled, folder: Path) -> None:
    """Take the photos below a folder to show no object. They follow their folders into the splits that exist."""
    photos, splits = Photos(folder, folder), {item.split for item in found.items}
    masks = masks_among(photos.paths)
    if not (paths := {path.resolve(): path for path in photos.paths if path not in masks}):
        raise MmcosError(f'--empty {folder} holds no photos')
    listed = [item for item in found.items if item.image.resolve() in paths]
    if labelled := _images_with(lambda shape: not is_no_object(shape.label), listed):
        raise MmcosError(f'--empty {folder} holds photos with a labelled object: {name_some(labelled)}')
    stated = {item.image.resolve(): item.split for item in (*found.unlabelled, *listed)}
    inside = {path.resolve() for path in photos.paths}
    for items in (found.items, found.unlabelled):
        items[:] = [item for item in items if item.image.resolve() not in inside]
    for real, path in paths.items():
        split = stated.get(real) or photos.split(path)
        found.items.append(Item(path, path, [Shape(BACKGROUND)], split if split in splits else None))
    found.notices += [photos.unreadable(), Notice('Left out masks among the empty photos', sorted(masks))]


def keep_from_testing(items: Sequence[Item], resplit: bool) -> tuple[list[Item], list[Notice]]:
    """Unchecked labels only train. The photos of a stated test split must not, and so are left out."""
    unchecked = [item for item in items if item.provenance.is_unchecked]
    tests = {item.image for item in unchecked if item.split == 'test' and not resplit}
    if len(tests) == len(items):
        raise MmcosError('all these are test images, which a model must not label; --resplit trains on them')
    notices = [
        Notice('Left out test images whose labels a model drew', sorted(tests), '--resplit trains on them'),
        Notice(
            'Kept for training only the images whose labels a model drew',
            [item.image for item in unchecked if item.image not in tests],
            HOW_TO_CHECK,
        ),
    ]
    kept = (item for item in items if item.image not in tests)
    return [replace(item, split='train') if item.provenance.is_unchecked else item for item in kept], notices


def select(
    found: Labelled, chosen: Collection[str], keep_unlabelled: bool, drop_empty: bool, from_boxes: bool
) -> tuple[list[Item], list[Notice]]:
    """The images whose masks would be right."""
    shapes = [shape for item in found.items for shape in item.shapes if shape.label in chosen]
    # An object that has only a box would be taught as background.
    boxes = {shape for shape in shapes if shape.kind == 'box' and not (from_boxes and shape.parts)}
    boxed = _images_with(boxes.__contains__, found.items)
    labels = name_some(sorted({shape.label for shape in boxes}))
    left_out = set(boxed)
    if boxes and left_out >= set(_images_with(lambda shape: shape.label in chosen, found.items)):
        other = '. To do without them, name the other labels with --classes' * (len(boxes) < len(shapes))
        raise MmcosError(f'the objects labelled {labels} have {BOXES_ONLY}{other}')
    cure = '--from-boxes outlines them, --fill-boxes fills them, and --classes can do without them'
    notices = [Notice(f'Left out images in which {labels} has a box but no outline', boxed, cure)]
    blank = [item.image for item in found.items if not item.shapes]
    if drop_empty:
        left_out.update(blank)
        notices.append(Notice('Left out images that are listed with no shape', blank))
    else:
        cure = 'If they have not been labelled yet, add --drop-empty'
        cure += '. Polylines from CVAT survive only in its XML' * (found.format in ('COCO', 'YOLO'))
        notices.append(Notice('Took images that are listed with no shape to show no object', blank, cure))
    items = [item for item in found.items if item.image not in left_out]
    if keep_unlabelled:
        items += found.unlabelled
    else:
        cure = 'If they show no object, add --keep-unlabelled'
        notices.append(
            Notice('Left out images with no label', [item.image for item in found.unlabelled], cure)
        )
    return sorted(items, key=lambda item: item.image.parts[::-1]), notices


def on_drawing(items: Sequence[Item], chosen: Collection[str], settings: DrawSettings) -> Iterator[Notice]:
    lines = _images_with(lambda shape: shape.label in chosen and shape.kind == 'line', items)
    yield Notice(f'Drew lines and points {settings.line_width} px wide', lines, '--line-width changes that')
    if settings.fill_boxes is None and not settings.from_boxes:
        filled = _images_with(lambda shape: shape.label in chosen and shape.looks_like_box(), items)
        yield Notice(
            'Filled rectangles among outlines', filled, 'If they are only boxes, add --no-fill-boxes'
        )


def on_emptied(empty: Sequence[Item], chosen: Collection[str]) -> Iterator[Notice]:
    """Of the items whose masks came out empty, those whose labels were not."""
    vanished = _images_with(lambda shape: shape.label in chosen, empty)
    yield Notice('Wrote empty masks, as the shapes cover no pixel of the image', vanished)
    labels = {shape.label for item in empty for shape in item.shapes if shape.label not in chosen}
    labels = {label for label in labels if not is_no_object(label, [BACKGROUND])}
    what = f'Wrote empty masks for images that have only other labels ({name_some(sorted(labels), 8)})'
    others = set(_images_with(lambda shape: shape.label in labels, empty)) - set(vanished)
    yield Notice(what, sorted(others), '--classes names those that count')


def _images_with(test: Callable[[Shape], bool], items: Sequence[Item]) -> list[Path]:
    return [item.image for item in items if any(map(test, item.shapes))]
