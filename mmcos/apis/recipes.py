"""Choosing a recipe for a folder of data and a machine, so that training needs no config."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from mmengine.config import Config

from mmcos.apis.run_config import adjust, load_config
from mmcos.folders.benchmarks import TASKS
from mmcos.folders.checking import object_sizes
from mmcos.folders.layouts import NoDataError, find_sets
from mmcos.folders.pairing import Pair
from mmcos.folders.splits import all_pairs, split_pairs
from mmcos.log import logger
from mmcos.settings import Inputs, set_data

_SMALL_SET = 100  # pairs
_LARGE_GPU = 14 * 2**30  # bytes; ViT-B at 512 px trains in 10 GiB
# The finest features lie four pixels apart, so what is thinner than two of them is lost.
_THINNEST = 8
_CPU_TUNING_STEPS = 700


def choose_recipe(
    root: Path,
    options: Mapping[str, object] | None = None,
    work_dir: str | Path | None = None,
    device: str | None = None,
    **data: object,
) -> Config:
    """The packaged config that suits, adjusted as `load_config` would. With `load_from`, that model is tuned."""
    pairs = all_pairs(split_pairs(root, val_fraction=0))
    memory, start = _gpu_memory(device), (options or {}).get('load_from')
    model = 'nun' if any(pair.clean for pair in pairs) else 'drrnet'
    backbone = 'b' if memory >= _LARGE_GPU else 's'
    task, length = 'polyp' if _holds_polyps(root) else 'custom', '' if memory else '-quick'
    name = f'{model}_dinov2-{backbone}_{task}{length}'
    if len(pairs) <= _SMALL_SET and name == 'drrnet_dinov2-s_custom-quick':
        name = 'drrnet_dinov2-b_custom-few'
    tile = data.pop('tile', None)
    if tile or (
        tile is None and not start and _resizing_loses_objects(pairs, _side(load_config(name), data))
    ):
        name = f'{"nun" if model == "nun" else "baseline"}_dinov2-s_custom-tiled{length}'
        if tile is None:
            logger.info(
                'Resizing would lose the thinnest objects, so the model works in tiles (--no-tile resizes).'
            )
    cfg = load_config(name, None, work_dir or Path('work_dirs', root.resolve().name))
    set_data(cfg, data_root=str(root), task='custom')
    if start:
        _take_model(cfg, str(start), keep_tiles=tile is None, on_gpu=bool(memory))
    if data.get('degradation') or any(pair.clean for pair in pairs):
        cfg.model.clean_teacher = True
    adjust(cfg, options, **data)
    machine = f'a GPU of {memory / 2**30:.0f} GiB' if memory else 'a CPU'
    tuned = f', with the model of {start}' if start else ''
    logger.info(
        f'For {len(pairs):,} pairs on {machine}, the recipe is {name}{tuned}: {cfg.train_cfg.max_iters:,} steps.'
    )
    return cfg


def _gpu_memory(device: str | None) -> int:
    import torch

    from mmcos.nn.fast import choose_device

    chosen = choose_device(device)
    return torch.cuda.get_device_properties(chosen).total_memory if chosen.type == 'cuda' else 0


def _holds_polyps(root: Path) -> bool:
    try:
        return not set(find_sets(root, 'custom', 'test')).isdisjoint(TASKS['polyp'].test)
    except NoDataError:
        return False


def _side(cfg: Config, data: Mapping[str, object]) -> float:
    return float(np.mean(np.asarray(data.get('size') or Inputs.of(cfg.train_dataloader).size)))


def _resizing_loses_objects(pairs: Sequence[Pair], side: float) -> bool:
    """Whether it would shrink the objects of a quarter of the images to less than `_THINNEST` pixels."""
    scaled = [(side / max(height, width), thickness) for height, width, thickness in object_sizes(pairs)]
    lost = sum(scale < 1 and scale * thickness < _THINNEST for scale, thickness in scaled)
    return 4 * lost >= len(scaled) > 0


def _take_model(cfg: Config, source: str, keep_tiles: bool, on_gpu: bool) -> None:
    from mmcos.apis.as_trained import own_config

    own = own_config(source)
    cfg.model, inputs = own.model, Inputs.of(own.test_pipeline)
    # At its full size, a large model would take a CPU many hours.
    if inputs.size and (on_gpu or np.mean(inputs.size) < _side(cfg, {})):
        set_data(cfg, size=inputs.size)
    if not on_gpu:
        cfg.train_cfg.max_iters = min(cfg.train_cfg.max_iters, _CPU_TUNING_STEPS)
    if keep_tiles and inputs.tiled:
        set_data(cfg, tile=True)
    # The new layers are trained already, and the recipe's rate would undo that.
    cfg.optim_wrapper.optimizer.lr /= 4
