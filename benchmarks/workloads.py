"""The work that speed.py times, done through the interfaces that users call."""

import gc
import shutil
import statistics
import subprocess
import sys
import time
from fractions import Fraction
from functools import partial
from pathlib import Path
from unittest import mock

import cv2
import numpy as np
import torch
from mmengine.registry import init_default_scope
from mmseg.registry import DATASETS, MODELS
from torch.utils.flop_counter import FlopCounterMode

import mmcos
import mmcos.register
from mmcos.apis.predict import predict
from mmcos.apis.run_config import load_config
from mmcos.apis.train import train
from mmcos.checkpoints.format import write_checkpoint
from mmcos.checkpoints.record import describe
from mmcos.engine.step import TrainingStep
from mmcos.imaging.reading import read_image
from mmcos.imaging.synthetic import camouflage_pair
from mmcos.imaging.video import Frame, write_video
from mmcos.imaging.writing import write_image
from mmcos.inference.torch_backend import CAPTURE_FROM_BATCHES
from mmcos.nn.scan import mamba_scan, selective_scan

GPU = torch.cuda.is_available()
NO_DOWNLOAD = {'model.backbone.weights': None}


def clock():
    if GPU:
        torch.cuda.synchronize()
    return time.perf_counter()


def median_ms(*calls, repeats=7):
    """Each call's time. They take turns, so that a busy moment slows them alike."""
    times, warm_up = [[] for _ in calls], CAPTURE_FROM_BATCHES + 1 if GPU else 2
    for _ in range(warm_up + repeats):
        for call, taken in zip(calls, times):
            start = clock()
            call()
            taken.append(clock() - start)
    return [1000 * statistics.median(taken[warm_up:]) for taken in times]


def write_photos(root, count):
    """Pairs of COD10K's usual size, 1024 x 768, with grain so that they decode as slowly as photos."""
    rng = np.random.default_rng(0)
    for index in range(count):
        image, mask = root / f'images/{index}.jpg', root / f'masks/{index}.png'
        if index < 16:
            photo, shape = (cv2.resize(x.astype(np.uint8), (1024, 768)) for x in camouflage_pair(256, rng))
            write_image(image, (photo + rng.normal(0, 5, photo.shape)).clip(0, 255).astype(np.uint8))
            write_image(mask, shape > 0)
        else:
            image.hardlink_to(image.with_stem(str(index % 16)))
            mask.hardlink_to(mask.with_stem(str(index % 16)))
    return root


def write_model(config, path, options=None):
    """A checkpoint of random weights, with no layer left at zero. Returns its parameters (M) and GMAC."""
    cfg = load_config(config, {**NO_DOWNLOAD, **(options or {})})
    init_default_scope('mmseg')
    model = MODELS.build(cfg.model).eval().requires_grad_(False)
    for parameter in model.parameters():
        if not parameter.any():
            parameter.normal_(std=0.01)
    write_checkpoint(dict(meta=dict(mmcos=describe(cfg)), state_dict=model.state_dict()), path)
    with FlopCounterMode(display=False) as counter:
        model(torch.randn(1, 3, *cfg.test_pipeline[1].size))
    return sum(p.numel() for p in model.parameters()) / 1e6, counter.get_total_flops() / 2e9


def inference_ms(predictors, photo, batch=1):
    """Each predictor's time for one batch, from resized pixels to logits on the host."""
    return median_ms(*(partial(p.infer, [p.prepare(photo)] * batch) for p in predictors))


class Jobs:
    """The same photos as a list in Python, as a folder and as a video."""

    def __init__(self, photos, folder):
        self.files, self.folder = sorted(photos.iterdir()), folder

    def ms(self, model, fast, count):
        """For each photo, once the model is loaded."""
        predictor, files = mmcos.load(model, 'cpu', fast, second_look=False), self.files[:count]
        shutil.rmtree(self.folder, ignore_errors=True)
        (folder := self.folder / 'photos').mkdir(parents=True)
        frames = [cv2.resize(read_image(shutil.copy(file, folder)), (1280, 720)) for file in files]
        write_video(
            video := self.folder / 'clip.mp4',
            (Frame(x, Fraction(n), Fraction(1), n) for n, x in enumerate(frames)),
        )
        calls = {
            'Python': lambda: [result.mask for result in predictor(files)],
            'folder': lambda: predict(model, [folder], self.folder / 'maps', load=lambda: predictor),
            'video': lambda: predict(model, [video], self.folder / 'videos', load=lambda: predictor),
        }
        predictor(files[: predictor.batch_size])
        times = {}
        for interface, call in calls.items():
            start = clock()
            call()
            times[interface] = 1000 * (clock() - start) / len(files)
        return times


def training(config, fast, photos, folder, steps=(10, 59)):
    """Milliseconds a step, loading included, and the peak GiB, in a real run."""
    (first, last), readings, call = steps, [], TrainingStep.__call__

    def timed(step, *args, **kwargs):
        # A hook would stop the capture, and waiting at each step would undo what the fast path gains.
        if step.done in (first, last):
            readings.append(clock())
        return call(step, *args, **kwargs)

    cfg = load_config(config, NO_DOWNLOAD, folder, task='custom', data_root=str(photos), val_fraction=0)
    cfg.update(fast=fast, param_scheduler=None, total_batch_size=None)
    cfg.train_cfg = dict(type='StepTrainLoop', max_iters=last + 1)
    cfg.optim_wrapper.accumulative_counts, cfg.train_dataloader.num_workers = 1, 8 * GPU
    cfg.default_hooks.checkpoint.interval = last + 1
    if GPU:
        gc.collect(), torch.cuda.empty_cache(), torch.cuda.reset_peak_memory_stats()
    with mock.patch.object(TrainingStep, '__call__', timed):
        train(cfg)
    start, end = readings
    return 1000 * (end - start) / (last - first), torch.cuda.max_memory_reserved() / 2**30 if GPU else None


def scan_ms():
    """mamba-ssm's time and ours, forward and backward, at NUN's shapes for a batch of 18."""
    x, (b, c) = torch.randn(18, 4, 64, 484, device='cuda'), torch.randn(2, 18, 4, 1, 484, device='cuda')
    inputs = [
        t.clone().requires_grad_()
        for t in (x, torch.rand_like(x), -torch.ones(4, 64, 1, device='cuda'), b, c)
    ]
    scans = mamba_scan, torch.compile(selective_scan, dynamic=False)
    return median_ms(*(lambda scan=scan: scan(*inputs).sum().backward() for scan in scans), repeats=50)


def pipeline_rate(photos, samples=200):
    """Training samples a second on one core, with combined degradation."""
    cfg = load_config('nun_pvtv2_cod10k-combined', task='custom', data_root=str(photos), val_fraction=0)
    init_default_scope('mmseg')
    dataset, threads = (
        DATASETS.build(cfg.train_dataloader.dataset),
        (cv2.getNumThreads(), torch.get_num_threads()),
    )
    cv2.setNumThreads(0), torch.set_num_threads(1)
    start = time.process_time()
    for index in range(samples):
        dataset[index % len(dataset), index]
    rate = samples / (time.process_time() - start)
    cv2.setNumThreads(threads[0]), torch.set_num_threads(threads[1])
    return rate


def predict_share(checkpoint, photos, out, count):
    """The rate of `mmcos predict` once it has started, as a share of the model's own."""
    predictor = mmcos.load(checkpoint)
    files = sorted((photos / 'images').iterdir())[:count]
    batch = [predictor.prepare(files[0])] * predictor.batch_size
    (model_ms,) = median_ms(partial(predictor.infer, batch), repeats=3)
    start = clock()
    predict(checkpoint, files, out, load=lambda: predictor)
    return len(files) * model_ms / 1000 / len(batch) / (clock() - start)


def ten_photos_seconds(checkpoint, photos, out):
    files = sorted(Path(photos, 'images').iterdir())[:10]
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, '-m', 'mmcos', 'predict', checkpoint, *files, '--out', out],
        check=True,
        capture_output=True,
    )
    return time.perf_counter() - start
