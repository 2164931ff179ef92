"""From a checkpoint, a built-in model's name or an ONNX file to a predictor's back end."""

from pathlib import Path
from typing import TYPE_CHECKING

from mmcos.inference import Backend

if TYPE_CHECKING:
    from mmengine.config import Config

    from mmcos.inference.torch_backend import TorchBackend


def load_backend(source: str | Path, device: str | None = None, fast: bool | str = True) -> Backend:
    if Path(source).suffix.lower() == '.onnx':
        from mmcos.inference.onnx_backend import OnnxBackend

        return OnnxBackend(Path(source).expanduser(), device)
    return load_torch(source, device, fast)[0]


def load_torch(source: str | Path, device: str | None, fast: bool | str) -> tuple['TorchBackend', 'Config']:
    """Also returns what may be trusted of the stored config."""
    import mmcos.register  # noqa: F401
    from mmcos.checkpoints.format import read_checkpoint, record_of
    from mmcos.checkpoints.stored import build_model, stored_config
    from mmcos.models.serving import serve
    from mmcos.nn.fast import FastPath, choose_device

    place, checkpoint = choose_device(device), read_checkpoint(source)
    cfg = stored_config(checkpoint, source)
    model = build_model(cfg.model, checkpoint, source).to(place)
    backend = serve(model, cfg.test_pipeline, FastPath.choose(fast, place.type))
    backend.info = backend.info._replace(trained_on=record_of(checkpoint).get('trained_on', ()))
    return backend, cfg
