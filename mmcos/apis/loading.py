"""From a checkpoint, a built-in model's name or an ONNX file to a predictor's back end."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from mmcos.checkpoints.builtin import find_model
from mmcos.inference import Backend

if TYPE_CHECKING:
    from mmengine.config import Config

    from mmcos.inference.torch_backend import TorchBackend


def load_backend(source: str | Path, device: str | None = None, fast: bool | str = True) -> Backend:
    if is_onnx(source):
        from mmcos.inference.onnx_backend import OnnxBackend

        return OnnxBackend(model_file(source), device)
    return load_torch(source, device, fast)[0]


def load_torch(source: str | Path, device: str | None, fast: bool | str) -> tuple['TorchBackend', 'Config']:
    """Also returns what may be trusted of the stored config."""
    import mmcos.register  # noqa: F401
    from mmcos.checkpoints.format import read_checkpoint, record_of
    from mmcos.checkpoints.stored import build_model, stored_config
    from mmcos.models.serving import serve
    from mmcos.nn.devices import choose_device, device_errors
    from mmcos.nn.fast import FastPath

    place, checkpoint = choose_device(device), read_checkpoint(source)
    cfg = stored_config(checkpoint, source)
    model = build_model(cfg.model, checkpoint, source)
    decision, bits = record_of(checkpoint).get('decision'), cfg.spec.get('bits')
    with device_errors():
        backend = serve(
            model.to(place), cfg.test_pipeline, FastPath.choose(fast, place.type), True, decision, bits
        )
    return backend, cfg


def trained_on(source: str | Path, backend: Backend) -> Sequence[str]:
    """The fingerprints of a model's training images."""
    if is_onnx(source):
        return backend.info.trained_on
    from mmcos.checkpoints.format import read_checkpoint, record_of
    from mmcos.checkpoints.record import trained_images

    return trained_images(record_of(read_checkpoint(source, whole=False)))


def model_file(source: str | Path) -> Path:
    return Path(source).expanduser() if is_onnx(source) else find_model(source)


def is_onnx(source: str | Path) -> bool:
    return Path(source).suffix.lower() == '.onnx'
