"""Running a segmentor with torch."""

import threading
from collections import Counter
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from mmcos.imaging.resizing import resize_photo
from mmcos.inference.backend import Maps, ModelInfo
from mmcos.log import logger
from mmcos.nn.capturable import uncapturable
from mmcos.nn.fast import FastPath
from mmcos.nn.graphs import Graph
from mmcos.nn.interface import Segments

# Capturing costs about four passes, so a short job captures nothing.
CAPTURE_FROM_BATCHES = 8
_Work = tuple[tuple[int, ...], bool, bool]  # the batch's shape, `restore` and `stages`
_Tensors = list[Tensor | None]


def segment_bytes(model: Segments, fast: FastPath, images: Tensor, restore: bool, stages: bool) -> _Tensors:
    """From uint8 RGB (B,H,W,3) to the fields of `Maps`. An ONNX file holds this same function."""
    with fast.precision():
        output = model.segment(fast.lay_out_images(images.permute(0, 3, 1, 2) / 255), restore, stages)
    return [None if maps is None else maps.float().permute(0, 2, 3, 1) for maps in output]


class TorchBackend:
    """A segmentor on its device.

    Args:
        frozen: the model serves inference alone, so its weights may be rewritten and its work replayed.
        fit: resizes a photo, where that is more than `resize_photo` to the model's size.
    """

    def __init__(
        self,
        model: Segments,
        info: ModelInfo,
        fast: FastPath,
        frozen: bool = True,
        fit: Callable[[np.ndarray], np.ndarray] | None = None,
    ) -> None:
        self.model, self.info, self.fast = model, info, fast
        self._fit = fit or partial(resize_photo, size=info.size)
        self.device = next(model.network.parameters()).device
        self.batch_size = 16 if self.device.type == 'cuda' else 4
        self._lock = threading.Lock()
        self._seen: Counter[_Work] = Counter()
        # One kind of batch is replayed or compiled, and the others run eagerly.
        self._main: _Work | None = None
        self._graph: Graph[_Tensors] | None = None
        self._main_after = 1 if fast.compiled else CAPTURE_FROM_BATCHES
        self._seeks_main = frozen and (fast.replays or fast.compiled)
        if frozen:
            fast.freeze(model.network)

    def fit(self, photo: np.ndarray) -> np.ndarray:
        return self._fit(photo)

    def run(self, images: np.ndarray, restore: bool, stages: bool) -> Maps:
        batch, work = torch.from_numpy(images), (images.shape, restore, stages)
        segment = partial(segment_bytes, self.model, self.fast, restore=restore, stages=stages)
        with (
            self._lock,
            torch.no_grad(),
            torch.cuda.device(self.device if self.device.type == 'cuda' else -1),
        ):
            if self._seeks_main:
                self._seen[work] += 1
                if self._seen[work] >= self._main_after:
                    self._make_main(work, segment, batch)
            if work != self._main:
                with self.fast.uncompiled():
                    outputs = segment(batch.to(self.device))
            else:
                outputs = self._graph([batch]) if self._graph else segment(batch.to(self.device))
            # Copied under the lock, as the next replay writes over these.
            return Maps._make(None if maps is None else maps.to('cpu', copy=True).numpy() for maps in outputs)

    def _make_main(self, work: _Work, segment: Callable[[Tensor], _Tensors], batch: Tensor) -> None:
        self._main, self._seeks_main = work, False
        self.fast.compile(self.model.network)
        if self.fast.replays:
            if part := uncapturable(self.model.network, training=False):
                logger.info(f'{part} is not known to be safe in a CUDA graph, so the model runs eagerly.')
            else:
                self._graph = Graph(segment, [batch], self.device)
