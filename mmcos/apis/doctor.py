"""Trying this machine: what is installed, which path it takes, and whether that path is right and fast."""

import copy
import platform
import shutil
import statistics
import sys
import time
from collections.abc import Callable
from importlib.metadata import distributions
from typing import NamedTuple

import numpy as np
import torch
from mmengine.optim import OptimWrapper
from mmengine.registry import DefaultScope
from mmseg.registry import MODELS
from torch import Tensor, nn

import mmcos.register  # noqa: F401
from mmcos.apis.run_config import load_config
from mmcos.engine.step import TrainingStep
from mmcos.errors import MmcosError
from mmcos.imaging.synthetic import camouflage_pair
from mmcos.inference.torch_backend import CAPTURE_FROM_BATCHES
from mmcos.log import logger
from mmcos.models.serving import serve
from mmcos.nn.devices import choose_device, device_errors, release_memory
from mmcos.nn.fast import COMPILE_FROM_STEPS, FastPath
from mmcos.nn.stepping import WORTH_CAPTURING
from mmcos.version import __version__

_RECIPE = 'drrnet_dinov2-s_custom'
_LIBRARIES = ('torch', 'triton', 'timm', 'mmsegmentation', 'mmengine', 'onnxruntime', 'onnxruntime-gpu')
# How far from fp32 the fast path may be, as a share. On a CPU, bf16 gives 0.3 for the gradient
# of these random weights, where a lost gradient gives 1.
_ALLOWED = {'first loss': 0.03, 'first gradient': 0.7, 'maps': 0.1}


class _Trial(NamedTuple):
    values: dict[str, Tensor]  # to compare with fp32's
    seconds: float  # of one call
    path: FastPath  # after any step down


def doctor(device: str | None = None, fast: bool | str = True) -> None:
    """Report on the machine, and raise if its fast path disagrees with fp32."""
    versions = {package.name: package.version for package in distributions() if package.name in _LIBRARIES}
    libraries = ', '.join(f'{name} {versions[name]}' for name in _LIBRARIES if name in versions)
    logger.info(
        f'mmcos {__version__}, Python {platform.python_version()} on {platform.system()}, {libraries}'
    )
    place = choose_device(device)
    with device_errors(), torch.cuda.device(place if place.type == 'cuda' else -1):
        logger.info(f'Device: {_describe(place)}')
        path, long_run = (FastPath.choose(fast, place.type, steps) for steps in (0, COMPILE_FROM_STEPS))
        logger.info(f'Path: {_name(path)}' + ('; a long training also compiles' if long_run != path else ''))
        faults = _compare(place, path)
    if faults:
        raise MmcosError(f'The fast path is wrong here, in its {" and ".join(faults)}. Use --no-fast.')
    logger.info('This machine can train and predict.')


def _describe(device: torch.device) -> str:
    if device.type == 'cuda':
        card, (free, total) = torch.cuda.get_device_properties(device), torch.cuda.mem_get_info(device)
        memory = f'{free / 2**30:.1f} of {total / 2**30:.1f} GiB free'
        return f'{card.name}, capability {card.major}.{card.minor}, {memory}, CUDA {torch.version.cuda}'
    if shutil.which('nvidia-smi') and not torch.cuda.is_available():
        built = f'CUDA {torch.version.cuda}' if torch.version.cuda else 'the CPU alone'
        logger.warning(f"NVIDIA's driver is installed, but this torch, built for {built}, sees no GPU.")
    return f'{device}, {torch.backends.cpu.get_cpu_capability()}, threads: {torch.get_num_threads()}'


def _name(path: FastPath) -> str:
    return f'in {"bf16" if path.bf16 else "int8 and fp32" if path.int8 else "fp32"}, {path.manner}'


def _compare(device: torch.device, path: FastPath) -> list[str]:
    """Train and predict on the path and in fp32, and name what differs."""
    count, side, steps = (8, 352, 30) if device.type == 'cuda' else (4, 160, 6)
    logger.info(f'Trying {_RECIPE} with random weights, on {count} generated images of {side} px.')
    pairs = [camouflage_pair(side, np.random.default_rng(seed)) for seed in range(count)]
    photos, masks = (np.stack(part) for part in zip(*pairs))
    images = torch.from_numpy(photos).permute(0, 3, 1, 2).contiguous()
    batch = dict(images=images, labels=torch.from_numpy(masks).byte(), clean=images, data_samples=[])
    model, paths, training = _model(), (FastPath(device.type), path), []
    for each in paths:
        trained = copy.deepcopy(model).to(device)
        training.append(_train(trained, each, batch, steps))
        logger.info(f'Trained for {steps} steps {_name(each)}. Peak memory: {_peak_memory(device)}.')
    predicting = [_predict(copy.deepcopy(trained).eval(), each, photos) for each in paths]
    faults = []
    for work, (plain, fast) in (('A training step', training), ('Predicting a batch', predicting)):
        times = f'{1000 * fast.seconds:,.0f} ms {_name(fast.path)}; plain fp32 takes {1000 * plain.seconds:,.0f} ms'
        logger.info(f'{work} takes {times}. The speed-up is {plain.seconds / fast.seconds:.1f}x.')
        for name, value in plain.values.items():
            distance = float((fast.values[name] - value).norm() / value.norm())
            logger.info(f'  {name}: {distance:.2%} from fp32, where {_ALLOWED[name]:.0%} is allowed')
            faults += [] if distance <= _ALLOWED[name] else [name]
    return faults


def _model() -> nn.Module:
    torch.manual_seed(0)
    with DefaultScope.overwrite_default_scope('mmseg'):
        model = MODELS.build(load_config(_RECIPE, {'model.backbone.weights': None}).model)
    for module in model.modules():
        if isinstance(module, nn.Dropout2d):  # the two paths would draw other noise
            module.p = 0
    return model


def _train(model: nn.Module, path: FastPath, batch: dict, steps: int) -> _Trial:
    release_memory()
    if path.device == 'cuda':
        torch.cuda.reset_peak_memory_stats()
    trained, losses, gradients = [part for part in model.parameters() if part.requires_grad], [], []
    optimiser = torch.optim.AdamW(trained, 3e-4, fused=True)

    def note_gradient(*_: object) -> None:
        gradients.append(torch.cat([part.grad.flatten().cpu() for part in trained if part.grad is not None]))

    step = TrainingStep(model.train(), OptimWrapper(optimiser), path, 0, steps + WORTH_CAPTURING)
    with optimiser.register_step_pre_hook(note_gradient):
        losses.append(step(batch)['loss'])
    seconds = _seconds(lambda: losses.append(step(batch)['loss']), steps - 1, step.device)
    if not losses[-1] < losses[0]:
        raise MmcosError(
            f'The model does not learn {_name(path)}: its loss went from {losses[0]} to {losses[-1]}.'
        )
    model.zero_grad()
    return _Trial(
        {'first loss': torch.tensor(losses[0]), 'first gradient': gradients[0]}, seconds, step.stepper.fast
    )


def _predict(model: nn.Module, path: FastPath, photos: np.ndarray) -> _Trial:
    backend = serve(model, [], path)
    for _ in range(CAPTURE_FROM_BATCHES if path.replays else 1):
        logits = backend.run(photos, False, False).logits
    seconds = _seconds(lambda: backend.run(photos, False, False), 5, backend.device)
    return _Trial({'maps': torch.from_numpy(logits - logits.mean())}, seconds, backend.stepper.fast)


def _seconds(call: Callable[[], object], times: int, device: torch.device) -> float:
    taken = []
    for _ in range(times):
        start = time.perf_counter()
        call()
        if device.type != 'cpu':
            torch.accelerator.synchronize(device)
        taken.append(time.perf_counter() - start)
    return statistics.median(taken)


def _peak_memory(device: torch.device) -> str:
    if device.type == 'cuda':
        return f'{torch.cuda.max_memory_reserved() / 2**30:.1f} GiB of the GPU'
    if sys.platform == 'win32':
        return 'not measured'
    import resource

    unit = 1 if sys.platform == 'darwin' else 1024
    return f'{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 2**30:.1f} GiB'
