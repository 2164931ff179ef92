"""The checkpoint format: weights, the config as plain data, and a version."""

import json
from pathlib import Path
from typing import TypedDict, cast

import torch
from safetensors import safe_open
from torch import Tensor

from mmcos.checkpoints.builtin import find_model, frozen_backbone
from mmcos.checkpoints.record import Record, migrate
from mmcos.errors import MmcosError
from mmcos.files import atomic_path


class Meta(TypedDict, total=False):
    mmcos: Record
    epoch: int
    iter: int
    seed: int
    dataset_meta: dict[str, object]
    validation: dict[str, float]


class Checkpoint(TypedDict, total=False):
    state_dict: dict[str, Tensor]
    meta: Meta
    # Only in those that a run can resume from.
    optimizer: dict[str, object]
    param_schedulers: list[dict[str, object]]
    gradients: dict[str, Tensor]
    message_hub: dict[str, object]


def write_checkpoint(checkpoint: Checkpoint, path: Path) -> None:
    """The file at `path` is replaced only by a whole one."""
    try:
        with atomic_path(path, durable=True) as partial, partial.open('wb') as file:
            torch.save(checkpoint, file)
    except (OSError, RuntimeError) as error:
        # torch reports whatever stopped a write as a RuntimeError of its own.
        cause = error if isinstance(error, OSError) else error.__context__
        if isinstance(cause, KeyboardInterrupt):
            raise cause from None
        reason = getattr(cause, 'strerror', None) or 'is the disk full?'
        raise MmcosError(f'Could not write {path} ({reason}). Earlier checkpoints are intact.') from error


def read_checkpoint(source: str | Path, whole: bool = True) -> Checkpoint:
    """Read a file or a built-in model safely. The result has `state_dict` and `meta`, in today's format.

    Without `whole`, a built-in model's backbone is not fetched.
    """
    path = find_model(source)
    try:
        checkpoint = _read_safetensors(path) if path.suffix == '.safetensors' else _read_torch(path)
    except Exception as error:
        raise MmcosError(
            f'{source} is cut off, is not a checkpoint, or holds more than weights and plain data.'
        ) from error
    if isinstance(checkpoint, dict) and 'state_dict' not in checkpoint:
        checkpoint = {'state_dict': checkpoint}
    if not isinstance(checkpoint, dict) or not _are_weights(checkpoint['state_dict']):
        raise MmcosError(f'{source} holds no model weights.')
    meta = checkpoint.setdefault('meta', {})
    if not isinstance(meta, dict) or not isinstance(record := meta.get('mmcos', {}), dict):
        raise MmcosError(f'{source} is not a checkpoint of mmcos or mmseg.')
    if record:
        migrate(cast(Record, record), source)
    if whole and 'backbone' in record:
        checkpoint['state_dict'].update(frozen_backbone(record['backbone'], source))
    return cast(Checkpoint, checkpoint)


def record_of(checkpoint: Checkpoint) -> Record:
    """Empty for a checkpoint that mmcos did not write."""
    return checkpoint.get('meta', {}).get('mmcos', {})


def _read_torch(path: Path) -> object:
    import mmengine.runner.checkpoint  # noqa: F401  (compat then allows the log history in epoch checkpoints)

    return torch.load(path, map_location='cpu', weights_only=True)


def _read_safetensors(path: Path) -> object:
    with safe_open(path, 'pt') as file:
        meta = json.loads((file.metadata() or {}).get('meta', '{}'))
        # Copies, since the file may be written over while its model runs.
        weights = {key: file.get_tensor(key).clone() for key in file.keys()}  # noqa: SIM118
        return dict(meta=meta, state_dict=weights)


def _are_weights(weights: object) -> bool:
    return (
        isinstance(weights, dict) and bool(weights) and all(isinstance(w, Tensor) for w in weights.values())
    )
