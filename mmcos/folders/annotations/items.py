"""What every format is read into: images, each with labelled shapes."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import numpy as np
from PIL import Image

from mmcos.errors import MmcosError, first_line, name_some
from mmcos.imaging.decoding import Header, read_header
from mmcos.imaging.masks import mask_orientation
from mmcos.imaging.orientation import upright
from mmcos.parallel import map_files

Given = TypeVar('Given')
Result = TypeVar('Result')
# Draws a shape on a grey canvas, in the given level.
Paint = Callable[[Image.Image, int], None]
BACKGROUND, VOID = 'background', 'void'
_NO_OBJECT = (BACKGROUND, VOID, 'ignore', 'unlabeled', 'unlabelled')


@dataclass(frozen=True)
class Shape:
    label: str
    paint: Paint | None  # None for a box that only says where an object is
    is_box: bool = False
    erases: bool = False  # cuts a hole in the shapes before it, unless its label is chosen


@dataclass(frozen=True)
class Item:
    image: Path
    origin: Path  # the file that labels it
    shapes: Sequence[Shape] = ()
    split: str | None = None
    size: tuple[int, int] | None = None  # height and width that the shapes were drawn on, where it is stated
    clean: Path | None = None

    def mask(self, classes: Collection[str]) -> np.ndarray:
        """Boolean HxW, in the image's upright frame."""
        header = read_header(self.image)
        size = self.size or header.size
        orientation = mask_orientation(Header(size, 1), header, self.origin, self.image)
        canvas = Image.new('L', size[::-1])
        with malformed(self.origin):
            for shape in self.shapes:
                if shape.paint and (shape.label in classes or shape.erases):
                    shape.paint(canvas, int(shape.label in classes))
        return upright(np.asarray(canvas) > 0, orientation)


@dataclass
class Labelled:
    format: str
    items: list[Item] = field(default_factory=list)
    unlabelled: list[Item] = field(default_factory=list)  # images that no annotation mentions
    absent: list[str] = field(default_factory=list)  # annotations whose image is not there
    unreadable: list[Path] = field(default_factory=list)

    def labels(self) -> Counter[str]:
        """How many images have each label."""
        return Counter(label for item in self.items for label in sorted({s.label for s in item.shapes}))

    def choose(self, wanted: Sequence[str] | None) -> set[str]:
        """The labels that count as the object: those asked for, or all but the background."""
        labels = self.labels()
        if not wanted:
            return {label for label in labels if not is_no_object(label)}
        if unknown := [label for label in wanted if label not in labels]:
            raise MmcosError(
                f'no image has the label {name_some(map(repr, unknown))}; '
                f'the labels are {name_some(map(repr, sorted(labels)), 30) or "none"}'
            )
        return set(wanted)


def is_no_object(label: str) -> bool:
    return label.strip('_').casefold() in _NO_OBJECT


def is_rectangle(points: np.ndarray) -> bool:
    """Whether an Nx2 polygon is only a box, as converters write one."""
    return len(points) in (4, 5) and len(set(points[:, 0])) == len(set(points[:, 1])) == 2


def as_points(numbers: Sequence[float] | Sequence[Sequence[float]]) -> np.ndarray:
    points = np.array(numbers, float).reshape(-1, 2)
    if not (np.abs(points) < 1e6).all():
        raise ValueError('a point lies far outside any image')
    return points


def stated_size(height: int | None, width: int | None) -> tuple[int, int] | None:
    return (int(height), int(width)) if height and width else None


def all_or_faults(work: Callable[[Given], Result], given: Sequence[Given], label: str) -> list[Result]:
    """Every result, or one error that lists what failed."""
    results = list(map_files(work, given, label))
    faults = [str(result) for result in results if isinstance(result, MmcosError)]
    if len(faults) > 1:
        faults.insert(0, f'{len(faults):,} files have faults, so nothing was written:')
    if faults:
        raise MmcosError('\n  '.join(faults[:11]))
    return [result for result in results if not isinstance(result, MmcosError)]


def read_text(path: Path) -> str:
    return path.read_text('utf-8-sig', errors='replace')


@contextmanager
def malformed(path: Path) -> Iterator[None]:
    """What goes wrong while annotations are parsed or drawn is a fault in their file."""
    try:
        yield
    except KeyError as error:
        raise MmcosError(f'{path} cannot be read: it lacks {error}') from error
    except (AttributeError, IndexError, OSError, OverflowError, TypeError, ValueError) as error:
        raise MmcosError(f'{path} cannot be read: {first_line(error)}') from error
