"""What label files leave open: the frame that they were drawn on, and what their points and boxes mean."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np

from mmcos.errors import MmcosError
from mmcos.folders.annotations.items import Item, Labelled, Notice, all_or_faults
from mmcos.folders.annotations.shapes import LINE_WIDTH, Shape
from mmcos.imaging.decoding import Header, read_header

Frame = Literal['upright', 'stored']
# YOLO's shares have six decimals, and come back to whole pixels within this.
_ROUNDING = 0.02


@dataclass(frozen=True)
class DrawSettings:
    """Each overrules an assumption. None leaves it to the labels."""

    line_width: int = LINE_WIDTH
    fill_boxes: bool | None = None
    traced: bool | None = None
    frame: Frame | None = None
    from_boxes: bool = False  # a model outlines what each box holds

    def __post_init__(self) -> None:
        if not 0 < self.line_width <= 1000:
            raise MmcosError('--line-width is a number of pixels, from 1 to 1000')
        if self.frame not in (None, 'upright', 'stored'):
            raise MmcosError("--frame is 'upright' or 'stored'")
        if self.from_boxes and self.fill_boxes:
            raise MmcosError('--from-boxes outlines boxes, and --fill-boxes fills them; choose one')


def assume(found: Labelled, settings: DrawSettings) -> None:
    """Make the items ready to draw, and add a notice for each guess."""
    placed = all_or_faults(partial(_place, settings.frame), found.items, 'Reading sizes')
    found.items = [item for item, _ in placed]
    for frame, other in (('upright', 'stored'), ('stored', 'upright')):
        images = [item.image for item, guess in placed if guess == frame]
        what = f'Took labels of photos with an EXIF rotation as drawn on the {frame} photo'
        found.notices.append(Notice(what, images, f'If they do not fit, add --frame {other}'))
    if settings.traced is not None:
        _change(found, {shape: replace(shape, traced=settings.traced) for shape in _shapes(found.items)})
    elif _were_traced([part for s in _shapes(found.items) if not s.traced for part in s.parts]):
        traces = [
            s for s in _shapes(found.items) if s.kind == 'area' and s.parts and all(map(_is_trace, s.parts))
        ]
        changes = {s: replace(s, traced=True, parts=[part.round() for part in s.parts]) for s in traces}
        images = [item.image for item in found.items if not changes.keys().isdisjoint(item.shapes)]
        what = 'Kept the pixels under outlines that were traced from masks (tracing may have filled holes)'
        found.notices.append(Notice(what, images, 'To draw them as pycocotools does, add --no-traced'))
        _change(found, changes)
    _change(found, _judged_boxes(_shapes(found.items), not settings.from_boxes and settings.fill_boxes))
    _change(
        found, {s: replace(s, width=settings.line_width) for s in _shapes(found.items) if s.kind == 'line'}
    )


def _shapes(items: Sequence[Item]) -> list[Shape]:
    return [shape for item in items for shape in item.shapes]


def _change(found: Labelled, changes: dict[Shape, Shape]) -> None:
    if changes:
        found.items = [replace(item, shapes=[changes.get(s, s) for s in item.shapes]) for item in found.items]


def _place(asked: Frame | None, item: Item) -> tuple[Item, Frame | None]:
    """The item in pixels, and the frame that had to be guessed for it."""
    photo, stated = read_header(item.image), item.frame
    frames = {'upright': Header(photo.size, 1), 'stored': photo}
    guess: Frame | None = None
    # A size that only the upright photo has, or a mask's own EXIF, leaves no doubt.
    if photo.orientation != 1 and stated in (None, Header(photo.stored_size, 1)):
        guess = asked or ('stored' if stated and stated.size != photo.size else 'upright')
    frame = frames[guess] if guess else stated or frames['upright']
    shapes = (
        [s.scaled(np.array(frame.stored_size[::-1])) for s in item.shapes] if item.in_shares else item.shapes
    )
    return replace(item, shapes=shapes, frame=frame, in_shares=False), guess if shapes and not asked else None


def _is_trace(points: np.ndarray) -> bool:
    """Whether a polygon walks from pixel to pixel in the eight directions, as `cv2.findContours` does."""
    if abs(points - points.round()).max() > _ROUNDING:
        return False
    across, down = abs(np.diff(points.round(), axis=0, append=points[:1].round())).T
    return bool(((across == 0) | (down == 0) | (across == down)).all())


def _were_traced(polygons: Sequence[np.ndarray]) -> bool:
    """Most such walks must take slanting steps of one pixel. People draw none, nor do the edges of pixels have any."""
    steps = [
        abs(np.diff(points.round(), axis=0)) for points in polygons if len(points) > 5 and _is_trace(points)
    ]
    return 2 * sum((own == 1).all(axis=1).any() for own in steps) > len(steps)


def _judged_boxes(shapes: Sequence[Shape], fill: bool | None) -> dict[Shape, Shape]:
    """Converters write boxes as polygons. Rectangles are taken for such where their label has nothing else."""
    # Fewer than three points enclose nothing, unless they are pixels. Some tools write a box so.
    stubs = [
        s for s in shapes if s.kind == 'area' and not s.traced and 0 < max(map(len, s.parts), default=0) < 3
    ]
    changes = {shape: replace(shape, kind='box') for shape in stubs}
    if fill:
        return changes | {s: replace(s, kind='area') for s in shapes if s.kind == 'box' and s.parts}
    areas = defaultdict(list)
    for shape in shapes:
        if shape.kind != 'box':
            areas[shape.label].append(shape)
    boxes = [] if fill is None else [shape for shape in shapes if shape.looks_like_box()]
    for own in areas.values():
        # A turned box loses its right angles where it is cut off at the border.
        if all(s.has_four_corners() for s in own) and 2 * sum(s.looks_like_box() for s in own) > len(own):
            boxes += own
    return changes | {shape: replace(shape, kind='box') for shape in boxes}
