"""Running a segmentor with torch."""

import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from mmcos.imaging.resizing import resize_photo
from mmcos.inference.backend import Maps, ModelInfo
from mmcos.nn.devices import device_errors
from mmcos.nn.fast import FastPath
from mmcos.nn.fitting import Fitter
from mmcos.nn.interface import TensorModel
from mmcos.nn.stepping import Outputs, Stepper

# Capturing and checking cost about seven passes, so a short job captures nothing.
CAPTURE_FROM_BATCHES = 8


def segment_bytes(model: TensorModel, fast: FastPath, images: Tensor, restore: bool, stages: bool) -> Outputs:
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
        model: TensorModel,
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
        path = fast if frozen else replace(fast, replays=False, compiled=False)
        self.stepper = Stepper(model.network, path, after=1 if fast.compiled else CAPTURE_FROM_BATCHES)
        self.fitter = Fitter(self.stepper)
        if frozen:
            fast.freeze(model.network)

    def fit(self, photo: np.ndarray) -> np.ndarray:
        return self._fit(photo)

    def run(self, images: np.ndarray, restore: bool, stages: bool) -> Maps:
        batch = torch.from_numpy(images)

        def segment(images: Tensor) -> Outputs:
            return segment_bytes(self.model, self.fast, images.to(self.device), restore, stages)

        def run_part(part: slice) -> Outputs:
            outputs = self.stepper(segment, [batch[part]], (restore, stages))
            # Copied at once, as the next replay writes over these.
            return [None if maps is None else maps.to('cpu', copy=True) for maps in outputs]

        gpu = self.device if self.device.type == 'cuda' else -1
        with self._lock, device_errors(), torch.no_grad(), torch.cuda.device(gpu):
            parts = self.fitter.in_parts(run_part, len(batch))
        return Maps._make(None if maps[0] is None else torch.cat(maps).numpy() for maps in zip(*parts))
