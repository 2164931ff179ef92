"""What a label marks on a photo, and drawing it at a cost that follows its own size."""

import unicodedata
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from PIL import Image, ImageDraw

# pycocotools' decoder trips a deprecation in NumPy 2 on every call.
warnings.filterwarnings('ignore', '__array__ implementation', DeprecationWarning, 'pycocotools')
# Draws on a grey canvas, in the given level.
Paint = Callable[[Image.Image, int], None]
LINE_WIDTH = 10  # in pixels, as labelme's own converter draws lines and points


@dataclass(frozen=True, eq=False)
class Shape:
    label: str
    # A line of one point is a dot. A box says only where an object is, and may have no geometry at all.
    kind: Literal['area', 'line', 'box'] = 'area'
    parts: Sequence[np.ndarray] = ()  # polygons or lines, each of Nx2 points
    paint: Paint | None = None  # for what is not made of points
    traced: bool = False  # its points are pixels of the object, and not places on the object's edge
    width: int = LINE_WIDTH
    erases: bool = False  # cuts a hole in the shapes before it, unless its label is chosen

    def __post_init__(self) -> None:
        object.__setattr__(self, 'label', plain_label(self.label))

    def draw(self, canvas: Image.Image, level: int) -> None:
        if self.paint:
            self.paint(canvas, level)
        pen = ImageDraw.Draw(canvas)
        for points in self.parts:
            if self.kind == 'line' and len(points) == 1:
                pen.circle(points[0].tolist(), self.width // 2, level)
                pen.point(points[0].tolist(), level)
            elif self.kind == 'line':
                pen.line(points.ravel().tolist(), level, self.width)
            # A hairline may pass between all the centres of pixels. It then takes those that it crosses.
            elif self.traced or (
                not fill_centres(points, canvas, level) and np.ptp(points, axis=0).max() >= 1
            ):
                pen.polygon([*points.ravel().tolist(), *points[0].tolist()], level)

    def scaled(self, factors: np.ndarray) -> 'Shape':
        return replace(self, parts=[points * factors for points in self.parts])

    def has_four_corners(self) -> bool:
        return self.kind == 'area' and len(self.parts) == 1 and len(_corners(self.parts[0])) == 4

    def looks_like_box(self) -> bool:
        """Whether it is a rectangle at any angle, which scaling may have sheared."""
        if not self.has_four_corners():
            return False
        a, b, c, d = _corners(self.parts[0])
        return bool(np.hypot(*(a + c - b - d)) <= 0.1 * min(np.hypot(*(a - b)), np.hypot(*(b - c))))


def plain_label(label: str) -> str:
    """macOS and other systems spell an accented letter with different code points."""
    return unicodedata.normalize('NFC', label.strip())


def as_points(numbers: Sequence[object]) -> np.ndarray:
    points = np.array(numbers, float).reshape(-1, 2)
    if not (np.abs(points) < 1e6).all():
        raise ValueError('a point lies far outside any image')
    return points


def rectangle(corners: np.ndarray) -> np.ndarray:
    """The upright one around these points."""
    (left, top), (right, bottom) = corners.min(axis=0), corners.max(axis=0)
    return np.array([(left, top), (right, top), (right, bottom), (left, bottom)])


def ellipse(radii: np.ndarray) -> np.ndarray:
    """A polygon around the origin."""
    angles = np.radians(np.arange(360))
    return radii * np.c_[np.cos(angles), np.sin(angles)]


def turned(points: np.ndarray, degrees: float, pivot: np.ndarray) -> np.ndarray:
    """Clockwise, as a photo is seen."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return pivot + (points - pivot) @ [[cos, sin], [-sin, cos]]


def paste(mask: np.ndarray, canvas: Image.Image, level: int) -> None:
    """Draw a boolean mask of the whole canvas."""
    require_size(mask.shape, canvas)
    canvas.paste(level, mask=Image.fromarray(mask))


def require_size(size: Sequence[int], canvas: Image.Image) -> None:
    if tuple(size) != (canvas.height, canvas.width):
        raise ValueError(
            f'it has a mask of {size[1]} x {size[0]} on an image of {canvas.width} x {canvas.height}'
        )


def decode_runs(counts: Sequence[int], rows: int, length: int) -> tuple[int, np.ndarray]:
    """From lengths of background and object in turn: the first row with an object, and the rows that it spans."""
    ends = np.cumsum(counts, dtype=np.int64)
    if len(ends) == 0 or ends[-1] != rows * length or min(counts) < 0:
        raise ValueError('the run lengths of a mask do not add up to its size')
    first, last = (ends[0] // length, -(-ends[1::2][-1] // length)) if len(ends) > 1 else (0, 0)
    inside = np.diff(ends.clip(first * length, last * length), prepend=first * length)
    return int(first), np.repeat(np.arange(len(ends)) % 2 == 1, inside).reshape(-1, length)


def _corners(points: np.ndarray) -> np.ndarray:
    return points[:-1] if len(points) == 5 and (points[0] == points[-1]).all() else points


def fill_centres(points: np.ndarray, canvas: Image.Image, level: int) -> bool:
    """Draw the pixels whose centres lie in a polygon, as COCO defines it, and say whether there are any."""
    from pycocotools import mask

    corner = np.floor(points.min(axis=0)).clip(0).astype(int)
    width, height = (np.minimum(np.ceil(points.max(axis=0)) + 1, canvas.size).astype(int) - corner).tolist()
    if len(points) < 3 or min(width, height) < 1:
        return False
    patch = mask.decode(mask.frPyObjects([(points - corner).ravel().tolist()], height, width)[0]) > 0
    canvas.paste(level, tuple(corner.tolist()), Image.fromarray(patch))
    return bool(patch.any())
