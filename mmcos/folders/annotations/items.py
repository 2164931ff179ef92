"""What every format is read into: images, each with labelled shapes."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

import numpy as np
from PIL import Image

from mmcos.errors import MmcosError, name_some
from mmcos.folders.annotations.formats import malformed
from mmcos.folders.annotations.shapes import Shape, plain_label
from mmcos.folders.provenance import BY_PEOPLE, Provenance
from mmcos.imaging.decoding import Header, read_header
from mmcos.imaging.masks import mask_orientation
from mmcos.imaging.orientation import upright
from mmcos.parallel import map_files

Given = TypeVar('Given')
Result = TypeVar('Result')
BACKGROUND, VOID = 'background', 'void'
_NO_OBJECT = (BACKGROUND, VOID, 'ignore', 'unlabeled', 'unlabelled')


@dataclass(frozen=True)
class Item:
    image: Path
    origin: Path  # the file that labels it
    shapes: Sequence[Shape] = ()
    split: str | None = None
    frame: Header | None = None  # the pixels that the shapes were drawn on, where that is stated
    in_shares: bool = False  # its points are shares of the width and height, until they are placed
    clean: Path | None = None
    provenance: Provenance = BY_PEOPLE

    def boxes(self, classes: Collection[str]) -> list[Shape]:
        return [shape for shape in self.shapes if shape.label in classes and shape.kind == 'box']

    def orientation(self) -> int:
        """How the pixels that the shapes were drawn on are turned."""
        photo = read_header(self.image)
        return mask_orientation(self.frame or Header(photo.size, 1), photo, self.origin, self.image)

    def mask(self, classes: Collection[str]) -> np.ndarray:
        """Boolean HxW, in the image's upright frame."""
        orientation, size = (
            self.orientation(),
            self.frame.stored_size if self.frame else read_header(self.image).size,
        )
        canvas = Image.new('L', size[::-1])
        with malformed(self.origin):
            for shape in self.shapes:
                if shape.label in classes or shape.erases:
                    shape.draw(canvas, int(shape.label in classes))
        return upright(np.asarray(canvas) > 0, orientation)


@dataclass(frozen=True)
class Notice:
    """Something that was assumed or left out, the files that it touched, and how to overrule it."""

    what: str
    names: Sequence[object]
    cure: str = ''


@dataclass
class Labelled:
    format: str
    items: list[Item] = field(default_factory=list)
    unlabelled: list[Item] = field(default_factory=list)  # images that no annotation mentions
    absent: list[tuple[str, Path]] = field(default_factory=list)  # images that a file labels in vain
    void: set[str] = field(default_factory=set)  # labels of no object, whose names do not say so
    notices: list[Notice] = field(default_factory=list)

    def labels(self) -> Counter[str]:
        """How many images have each label."""
        return Counter(label for item in self.items for label in sorted({s.label for s in item.shapes}))

    def place(self, splits: Mapping[Path, str | None]) -> None:
        """Give each image the split that is stated for it, if one is."""
        for items in (self.items, self.unlabelled):
            items[:] = [replace(item, split=splits.get(item.image) or item.split) for item in items]

    def missing(self) -> list[str]:
        return [f'{name} (in {origin})' for name, origin in self.absent]

    def choose(self, wanted: Sequence[str] | None) -> set[str]:
        """The labels that count as the object: those asked for, or all but the background."""
        labels = self.labels()
        if not wanted:
            return {label for label in labels if not is_no_object(label)} - self.void
        wanted = [label if label in labels else colour_label(label) for label in map(plain_label, wanted)]
        if unknown := [label for label in wanted if label not in labels]:
            raise MmcosError(
                f'no image has the label {name_some(map(repr, unknown))}; '
                f'the labels are {name_some(map(repr, sorted(labels)), 30) or "none"}'
            )
        return set(wanted)


def is_no_object(label: str, words: Collection[str] = _NO_OBJECT) -> bool:
    return label.strip('_').casefold() in words


def colour_label(colour: str) -> str:
    """`R,G,B`, or a grey's level, so that white is one class in grey masks and in coloured ones."""
    levels = set(colour.split(','))
    return levels.pop() if len(levels) == 1 else colour


def stated_frame(height: int | str | None, width: int | str | None) -> Header | None:
    return Header((int(height), int(width)), 1) if height and width else None


def all_or_faults(work: Callable[[Given], Result], given: Sequence[Given], label: str) -> list[Result]:
    """Every result, or one error that lists what failed."""
    results = list(map_files(work, given, label))
    faults = [str(result) for result in results if isinstance(result, MmcosError)]
    if len(faults) > 1:
        faults.insert(0, f'{len(faults):,} files have faults, so nothing was written:')
    if faults:
        raise MmcosError('\n  '.join(faults[:11]))
    return [result for result in results if not isinstance(result, MmcosError)]
