"""Putting an outline in the place of each box, with a model that the caller brings."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from threading import Lock

import numpy as np

from mmcos.folders.annotations.items import Item
from mmcos.folders.annotations.shapes import Shape, paste
from mmcos.imaging.orientation import stored
from mmcos.imaging.reading import read_image


@dataclass
class Outlining:
    # From a photo, a function from left, top, right and bottom to a mask of that whole photo.
    look_at: Callable[[np.ndarray], Callable[[Sequence[float]], np.ndarray]]
    filled: set[Path] = field(default_factory=set)  # the photos with a box in which it found nothing
    _turn: Lock = field(default_factory=Lock)  # one photo takes every core, and a gigabyte

    def outlined(self, item: Item, classes: Collection[str]) -> Item:
        if not (boxes := item.boxes(classes)):
            return item
        with self._turn:
            photo = stored(read_image(item.image), item.orientation())
            outline, found, missed = self.look_at(photo), np.zeros(photo.shape[:2], bool), []
            for box in boxes:
                corners = np.concatenate(box.parts)
                if (mask := outline([*corners.min(axis=0), *corners.max(axis=0)])).any():
                    found |= mask
                else:  # or its object would be taught as background
                    missed.append(replace(box, kind='area'))
                    self.filled.add(item.image)
        drawn = Shape(boxes[0].label, paint=partial(paste, found))
        return replace(item, shapes=[drawn, *missed, *(shape for shape in item.shapes if shape not in boxes)])
