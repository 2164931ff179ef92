"""What the predictor needs of a network, whatever runs it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from mmcos.errors import MmcosError
from mmcos.inference.decision import StoredDecision

Size = tuple[int, int]  # height and width


class Maps(NamedTuple):
    """`nn.interface.Output` as float32 arrays with their channels last: (B,H,W,C), or (H,W,C) for one image."""

    logits: np.ndarray
    restored: np.ndarray | None = None
    stages: np.ndarray | None = None
    backgrounds: np.ndarray | None = None

    def each(self, change: Callable[[np.ndarray], np.ndarray]) -> 'Maps':
        return Maps._make(None if maps is None else change(maps) for maps in self)

    def image(self, index: int) -> 'Maps':
        return self.each(lambda maps: maps[index].copy())  # a view would keep the whole batch alive


class ModelInfo(NamedTuple):
    """How a model was meant to be used. An ONNX file carries this as metadata."""

    size: Size
    tiled: bool = False  # `size` is a window on the photo, and not what the photo is resized to
    threshold: float = 0.5  # the config's
    restores: bool = False
    align_corners: bool = False
    own_resizing: bool = False  # its test pipeline does more than resize a photo to `size`
    trained_on: Sequence[str] = ()  # the images' fingerprints; only in an ONNX file
    bits: int | None = None  # that its 16-bit training photos used
    decision: StoredDecision = StoredDecision()  # prevails over `tiled` and `threshold`


class Backend(Protocol):
    info: ModelInfo
    batch_size: int

    def fit(self, photo: np.ndarray) -> np.ndarray:
        """Resize a uint8 RGB photo as in the model's tests."""

    def run(self, images: np.ndarray, restore: bool, stages: bool) -> Maps:
        """images: uint8 RGB (B,H,W,3). Threads may call this side by side."""


def check_finite(maps: Maps) -> Maps:
    if not all(part is None or np.isfinite(part.sum()) for part in maps):
        raise MmcosError('The model gave a non-finite output; its weights may be damaged.')
    return maps
