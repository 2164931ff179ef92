"""Which images go into a dataset, and a notice for each that is left out, ends empty or rests on an assumption."""

from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path

from mmcos.errors import MmcosError, name_some
from mmcos.folders.annotations.assumptions import DrawSettings
from mmcos.folders.annotations.items import BACKGROUND, Item, Labelled, Notice, is_no_object
from mmcos.folders.annotations.reading import BOXES_ONLY
from mmcos.folders.annotations.shapes import Shape


def select(
    found: Labelled, chosen: Collection[str], keep_unlabelled: bool, drop_empty: bool
) -> tuple[list[Item], list[Notice]]:
    """The images whose masks would be right."""
    shapes = [shape for item in found.items for shape in item.shapes if shape.label in chosen]
    # An object that has only a box would be taught as background.
    boxes = {shape for shape in shapes if shape.kind == 'box'}
    boxed = _images_with(boxes.__contains__, found.items)
    labels = name_some(sorted({shape.label for shape in boxes}))
    left_out = set(boxed)
    if boxes and left_out >= set(_images_with(lambda shape: shape.label in chosen, found.items)):
        other = '. To do without them, name the other labels with --classes' * (len(boxes) < len(shapes))
        raise MmcosError(f'the objects labelled {labels} have {BOXES_ONLY}{other}')
    cure = 'If the objects fill their boxes, add --fill-boxes; if they do not count, choose --classes'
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
    if settings.fill_boxes is None:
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
