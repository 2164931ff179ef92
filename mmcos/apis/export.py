"""ONNX export, checked against torch."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from mmcos.apis.loading import load_torch, trained_on
from mmcos.checkpoints.builtin import find_model
from mmcos.checkpoints.format import read_checkpoint, record_of
from mmcos.checkpoints.record import stored_setting
from mmcos.errors import MmcosError, require
from mmcos.files import atomic_path
from mmcos.folders.layouts import masks_among
from mmcos.folders.outputs import guard
from mmcos.folders.walking import list_images
from mmcos.imaging.reading import read_image
from mmcos.imaging.resizing import pad_to, resize_photo
from mmcos.imaging.synthetic import camouflage_pair
from mmcos.inference import Maps, ModelInfo
from mmcos.inference.onnx_backend import OnnxBackend
from mmcos.inference.prediction import to_probability
from mmcos.inference.torch_backend import TorchBackend
from mmcos.nn.fast import fold
from mmcos.nn.int8 import quantise
from mmcos.runs import parts_of

TOLERANCE = 1e-3
# The most by which 8-bit layers may move an image's probabilities, as a mean over its pixels and the images.
INT8_TOLERANCE = 0.02
_CHECKED_PHOTOS = 12
_EXTERNAL = ('DACLIPPrompt', 'PyIQAQuality')


class Exported(NamedTuple):
    info: ModelInfo
    difference: float  # the largest, from torch in fp32
    drift: float | None  # the mean, if the file is in 8 bits


def export(
    checkpoint: str | Path, path: str | Path, int8: bool = False, photos: Path | None = None
) -> Exported:
    """Write the file only if onnxruntime agrees with torch, on generated images or on some of `photos`."""
    path = Path(path)
    if path.suffix.lower() != '.onnx':
        raise MmcosError(f'{path} must end in .onnx.')
    for module in ('onnx', 'onnxruntime', 'onnxscript'):
        require(module, 'onnx')
    with guard(path.parent, [path], [find_model(checkpoint)]):
        return _export(checkpoint, path, int8, photos)


def _export(checkpoint: str | Path, path: Path, int8: bool, photos: Path | None) -> Exported:
    from mmcos.apis.onnx_graph import write_graph

    _refuse_unexportable(checkpoint)
    backend, _ = load_torch(checkpoint, 'cpu', fast=False)
    backend.info = backend.info._replace(trained_on=trained_on(checkpoint, backend))
    images, restore = _check_images(backend, photos, _CHECKED_PHOTOS if int8 else 4), backend.info.restores
    expected = [backend.run(image[None], restore, False) for image in images]
    fold(backend.model.network.requires_grad_(False))
    if int8 and not quantise(backend.model.network):
        raise MmcosError(
            '--int8 speeds up the linear layers of transformers, and this model has none; export without it.'
        )
    with atomic_path(path) as partial:
        write_graph(backend, images[:2], partial)
        # Neither batch size is the one that was traced.
        run = OnnxBackend(partial).run
        one, rest = run(images[:1], restore, False), run(images[1:], restore, False)
        gaps = [_gaps(*pair) for pair in zip(expected, (one, *map(rest.image, range(len(images) - 1))))]
        difference = float(max(gap.max() for image in gaps for gap in image))
        drift = float(np.mean([[gap.mean() for gap in image] for image in gaps], 0).max())
        if not int8 and not difference <= TOLERANCE:
            raise MmcosError(
                f'onnxruntime differs from torch by {difference:.2g}, over {TOLERANCE}; {path} was not written.'
            )
        if not drift <= INT8_TOLERANCE:
            raise MmcosError(
                f'In 8 bits, the maps drift by {drift:.2g} on average, over {INT8_TOLERANCE}; {path} was not '
                'written. Export without --int8, or check on photos of your own with --photos DIR.'
            )
    return Exported(backend.info, difference, drift if int8 else None)


def _check_images(backend: TorchBackend, photos: Path | None, count: int) -> np.ndarray:
    """uint8 RGB (count,H,W,3)."""
    (height, width), rng = backend.info.size, np.random.default_rng(0)
    if photos is None:
        pictures = [camouflage_pair(max(height, width), rng)[0] // (4 if n == 2 else 1) for n in range(count)]
    else:
        files = list_images(photos, recursive=True)
        if not (files := sorted(set(files) - masks_among(files))):
            raise MmcosError(f'{photos} holds no photos.')
        pictures = [
            read_image(files[n], bits=backend.info.bits)
            for n in np.linspace(0, len(files) - 1, count, dtype=int)
        ]
    if backend.info.tiled:
        return np.stack([pad_to(picture, (height, width))[:height, :width] for picture in pictures])
    return np.stack([resize_photo(picture, (height, width)) for picture in pictures])


def _refuse_unexportable(checkpoint: str | Path) -> None:
    model = stored_setting(record_of(read_checkpoint(checkpoint, whole=False)), 'model')
    for part in parts_of(model, *_EXTERNAL):
        raise MmcosError(
            f'{checkpoint} uses {part["type"]}, an external prior whose weights are not in the checkpoint and '
            'whose code does not export. Train with the learned prompt and quality head to export.'
        )
    if (model.get('test_cfg') or {}).get('mode') == 'slide':
        raise MmcosError(f"{checkpoint} predicts by sliding windows; only test_cfg.mode='whole' exports.")


def _gaps(expected: Maps, found: Maps) -> list[np.ndarray]:
    """Between the probabilities, and between any restored images."""
    pairs = [
        (to_probability(expected.logits), to_probability(found.logits)),
        (expected.restored, found.restored),
    ]
    return [
        np.nan_to_num(np.abs(ours - theirs), nan=np.inf)
        for ours, theirs in pairs
        if ours is not None and theirs is not None
    ]
