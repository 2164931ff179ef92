"""The checkpoint format: weights, the config as plain data, and a version."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config
from torch import Tensor, nn

from mmcos.errors import MmcosError
from mmcos.files import atomic_path
from mmcos.version import __version__

FORMAT = 1


def describe(config: Config) -> dict[str, Any]:
    """What goes in `meta['mmcos']`."""
    return dict(format=FORMAT, version=__version__, config=_plain(config.to_dict()))


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(_plain, value))
    if value is None or type(value) in (str, int, float, bool):
        return value
    return value.tolist() if hasattr(value, 'tolist') else getattr(value, '__name__', str(value))


def write_checkpoint(checkpoint: dict[str, Any], path: Path) -> None:
    """The file at `path` is replaced only by a whole one."""
    try:
        with atomic_path(path, durable=True) as partial, partial.open('wb') as file:
            torch.save(checkpoint, file)
    except (OSError, RuntimeError) as error:
        # torch may report a failed write as a RuntimeError, without the system's reason.
        reason = getattr(error, 'strerror', None) or 'is the disk full?'
        raise MmcosError(f'Could not write {path} ({reason}). Earlier checkpoints are intact.') from error


def read_checkpoint(path: str | Path) -> dict[str, Any]:
    """Read a checkpoint with torch's safe loader. The result always has `state_dict` and `meta`."""
    import mmengine.runner.checkpoint  # noqa: F401  (compat then allows the log history in epoch checkpoints)

    if not Path(path).is_file():
        raise MmcosError(f'There is no checkpoint at {path}.')
    try:
        checkpoint = torch.load(path, map_location='cpu', weights_only=True)
    except Exception as error:
        raise MmcosError(
            f'{path} is cut off, is not a checkpoint, or holds more than weights and plain data.'
        ) from error
    if isinstance(checkpoint, dict) and 'state_dict' not in checkpoint:
        checkpoint = {'state_dict': checkpoint}
    weights = checkpoint['state_dict'] if isinstance(checkpoint, dict) else None
    if (
        not isinstance(weights, dict)
        or not weights
        or not all(isinstance(w, Tensor) for w in weights.values())
    ):
        raise MmcosError(f'{path} holds no model weights.')
    meta = checkpoint.setdefault('meta', {})
    if not isinstance(meta, dict) or not isinstance(meta.get('mmcos', {}), dict):
        raise MmcosError(f'{path} is not a checkpoint of mmcos or mmseg.')
    version = meta.get('mmcos', {}).get('format', FORMAT)
    if version != FORMAT:
        raise MmcosError(f'{path} has format {version}, but this mmcos reads format {FORMAT}; upgrade mmcos.')
    return checkpoint


def check_fit(
    model: nn.Module, weights: Mapping[str, Tensor], source: object, warm_start: bool = False
) -> None:
    """Refuse weights of another model, and non-finite ones. A warm start needs only the whole backbone."""
    own = {key: tensor.shape for key, tensor in model.state_dict().items()}
    given = {key.removeprefix('module.'): tensor.shape for key, tensor in weights.items()}
    needed = (
        [key for key in own if key.startswith('backbone.')]
        if warm_start
        else [*own, *(k for k in given if k not in own)]
    )
    faults = [
        key for key in needed if own.get(key) != given.get(key) and not key.endswith('num_batches_tracked')
    ]
    if faults:
        raise MmcosError(
            f'{source} does not fit this model: {len(faults)} weights are missing, spare or of another shape, '
            f'such as {faults[0]}.'
        )
    if name := non_finite(weights):
        raise MmcosError(f'{source} holds non-finite weights, in {name}.')


def non_finite(weights: Mapping[str, Tensor]) -> str | None:
    """The name of a tensor that holds NaN or infinity, if any does."""
    return next((key for key, tensor in weights.items() if not torch.isfinite(tensor).all()), None)
