"""The Python API: images in, probabilities out."""

import threading
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from itertools import groupby
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from mmengine.dataset import Compose
from mmseg.structures import SegDataSample
from PIL import Image
from torch import Tensor

from mmcos.apis.stored_model import load_model
from mmcos.engine.fast import FastPath
from mmcos.errors import MmcosError, first_line
from mmcos.imaging.reading import read_image, to_rgb
from mmcos.nn.layers import resize
from mmcos.probability import foreground_probability, to_bytes

ImageLike = str | PathLike | Image.Image | np.ndarray


class Prepared(NamedTuple):
    pixels: Tensor  # (3,h,w), uint8 BGR at the network's size
    size: tuple[int, int]  # of the original


class Prediction:
    """One image's result. Each array has the input's size, and is made when it is first read."""

    def __init__(
        self, logits: Tensor, size: tuple[int, int], head: Any, restore: Callable[[], Tensor] | None
    ) -> None:
        self._logits, self._size, self._restore = logits, size, restore
        self._align_corners, self._threshold = head.align_corners, head.threshold or 0.5

    @cached_property
    def probability(self) -> np.ndarray:
        """float32 (H,W), from 0 to 1, not stretched."""
        logits = resize(self._logits[None], self._size, self._align_corners)[0]
        return foreground_probability(logits.sigmoid() if len(logits) == 1 else logits).numpy()

    @cached_property
    def mask(self) -> np.ndarray:
        """bool (H,W): the probability is above the head's threshold, 0.5 in our configs."""
        return self.probability > self._threshold

    @cached_property
    def restored(self) -> np.ndarray | None:
        """uint8 RGB (H,W,3), enlarged from the network's size. None for a model that does not restore."""
        if self._restore is None:
            return None
        return cv2.resize(
            to_bytes(self._restore().clamp(0, 1)), self._size[::-1], interpolation=cv2.INTER_CUBIC
        )


class Predictor:
    """A trained model. See `mmcos.load`."""

    def __init__(self, checkpoint: str | Path, device: str | None = None, fast: bool | str = True) -> None:
        self.device = _device(device)
        self.model = load_model(checkpoint).to(self.device)
        self.restores = bool(getattr(self.model, 'restores', False))
        self.batch_size = 16 if self.device.type == 'cuda' else 4
        self._fast = FastPath.choose(fast, self.device.type)
        self._fast.apply(self.model, frozen=True)
        self._pipeline = Compose(input_steps(self.model.cfg))
        self._lock = threading.Lock()
        self._largest_batch = 0

    def __call__(self, images: ImageLike | Iterable[ImageLike]) -> Any:
        """A `Prediction` for a path, a PIL image or an RGB array, or a list of them for several."""
        if isinstance(images, ImageLike):
            return self.infer([self.prepare(images)])[0]
        if isinstance(images, Tensor | bytes) or not isinstance(images, Iterable):
            raise MmcosError(
                f'Expected a path, a PIL image, an RGB array or a list, not {type(images).__name__}.'
            )
        prepared = [self.prepare(image) for image in images]
        batches = (
            prepared[start : start + self.batch_size] for start in range(0, len(prepared), self.batch_size)
        )
        return [prediction for batch in batches for prediction in self.infer(batch)]

    def prepare(self, image: ImageLike) -> Prepared:
        """Read and resize one image. Threads may call this side by side."""
        rgb = read_image(Path(image)) if isinstance(image, str | PathLike) else to_rgb(image)
        size = (rgb.shape[0], rgb.shape[1])
        sample = dict(img=cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), img_shape=size, ori_shape=size)
        return Prepared(self._pipeline(sample)['inputs'], size)

    def infer(self, batch: Sequence[Prepared], restore: bool = False) -> list[Prediction]:
        """Without `restore`, the last restoration is skipped, and run only if `restored` is read."""
        predictions = []
        for _, same_size in groupby(batch, key=lambda item: item.pixels.shape):
            items = list(same_size)
            logits, restored = self._run([item.pixels for item in items], restore)
            for index, item in enumerate(items):
                later = partial(self._restored, item.pixels) if restored is None else restored[index].clone
                head = self.model.decode_head
                predictions.append(
                    Prediction(logits[index].clone(), item.size, head, later if self.restores else None)
                )
        return predictions

    def _restored(self, pixels: Tensor) -> Any:
        return self._run([pixels], restore=True)[1][0]

    @torch.no_grad()
    def _run(self, pixels: list[Tensor], restore: bool) -> tuple[Tensor, Any]:
        height, width = pixels[0].shape[-2:]
        if self._fast.compiled:
            # A short last batch would be compiled anew.
            self._largest_batch = max(self._largest_batch, len(pixels))
            pixels = pixels + pixels[-1:] * (self._largest_batch - len(pixels))
        data = dict(inputs=pixels, data_samples=[SegDataSample() for _ in pixels])
        with self._lock, self._fast.step():
            inputs = self.model.data_preprocessor(data)['inputs']
            logits = restored = None
            if restore and self.restores:
                unfolded = self.model.unfold(inputs)
                logits, restored = unfolded.logits[-1], unfolded.restored[..., :height, :width].cpu()
            if logits is None or self.model.test_cfg.get('mode') == 'slide':
                shape = inputs.shape[-2:]
                logits = self.model.inference(inputs, [dict(ori_shape=shape, img_shape=shape)] * len(inputs))
            return logits[..., :height, :width].float().cpu(), restored


def input_steps(cfg: Any) -> list[Any]:
    """The test pipeline for an image in memory: no loading, and no degradation."""
    return [step for step in cfg.test_pipeline if not step['type'].startswith(('Load', 'Degrade'))]


def _device(name: str | None) -> torch.device:
    try:
        device = torch.device(name or ('cuda' if torch.cuda.is_available() else 'cpu'))
        torch.empty(0, device=device)
    except (RuntimeError, AssertionError) as error:
        raise MmcosError(f'Cannot use the device {name!r} ({first_line(error)}); try cpu.') from error
    return device
