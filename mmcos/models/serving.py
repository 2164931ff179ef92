"""A segmentor behind the predictor, for files and for a data loader's batches alike."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import cv2
import numpy as np
import torch
from mmengine.config import ConfigDict
from mmengine.dataset import Compose
from mmengine.structures import PixelData
from mmseg.models import BaseSegmentor
from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from mmseg.structures import SegDataSample

from mmcos.inference import ModelInfo, Predictor, Prepared
from mmcos.inference.prediction import to_probability
from mmcos.inference.torch_backend import TorchBackend
from mmcos.models.segmentors import on_tensors
from mmcos.nn.fast import FastPath
from mmcos.settings import Inputs


def input_steps(pipeline: Sequence[ConfigDict]) -> list[ConfigDict]:
    """What a test pipeline does to a photo in memory: no loading, degrading or packing."""
    return [step for step in pipeline if not step['type'].startswith(('Load', 'Degrade', 'Pack'))]


def serve(
    model: BaseSegmentor, pipeline: Sequence[ConfigDict], fast: FastPath, frozen: bool = True
) -> TorchBackend:
    """pipeline: the one that the model is tested with."""
    steps, ours = input_steps(pipeline), on_tensors(model)
    inputs, fit = Inputs.of(steps), None
    if inputs.size is None or len(steps) > 1:
        fit = partial(_transformed, Compose(steps))
    size = inputs.size if inputs.size and (inputs.tiled or not fit) else None
    height, width = size or _transformed(Compose(steps), np.zeros((512, 512, 3), np.uint8)).shape[:2]
    head: BaseDecodeHead = (
        model.decode_head[-1] if isinstance(model.decode_head, torch.nn.ModuleList) else model.decode_head
    )
    info = ModelInfo((height, width), inputs.tiled, head.threshold or 0.5, ours.restores, head.align_corners)
    fit = None if inputs.tiled else fit
    return TorchBackend(ours, info._replace(own_resizing=fit is not None), fast, frozen, fit)


def _transformed(pipeline: Compose, photo: np.ndarray) -> np.ndarray:
    sample = dict(
        img=cv2.cvtColor(photo, cv2.COLOR_RGB2BGR), img_shape=photo.shape[:2], ori_shape=photo.shape[:2]
    )
    return cv2.cvtColor(pipeline(sample)['img'], cv2.COLOR_BGR2RGB)


def predict_samples(
    predictor: Predictor, batch: dict[str, list], stages: bool = False
) -> list[SegDataSample]:
    """Fill a loader's samples with what mmseg's `predict` gives, and with each image's `score`."""
    samples = batch['data_samples']
    prepared = [
        Prepared(cv2.merge(list(bgr.numpy()[::-1])), tuple(sample.ori_shape), sample.get('tile'))
        for bgr, sample in zip(batch['inputs'], samples)
    ]
    restore = stages or any('gt_clean' in sample for sample in samples)
    for sample, prediction in zip(samples, predictor.infer(prepared, restore, stages)):
        if sample.get('flip'):
            prediction = replace(
                prediction, maps=prediction.maps.each(partial(_flipped, sample.flip_direction))
            )
        maps = prediction.maps
        fields = dict(
            seg_logits=prediction.probability[..., None],
            pred_sem_seg=prediction.mask.view(np.uint8)[..., None],
            restored=maps.restored,
            stage_masks=None if maps.stages is None else to_probability(maps.stages),
            stage_backgrounds=maps.backgrounds,
        )
        for name, values in fields.items():
            if values is not None:
                setattr(sample, name, PixelData(data=torch.from_numpy(values).permute(2, 0, 1)))
        sample.set_metainfo(dict(score=prediction.score))
    return samples


def _flipped(direction: str, maps: np.ndarray) -> np.ndarray:
    return np.flip(maps, {'horizontal': (1,), 'vertical': (0,), 'diagonal': (0, 1)}[direction]).copy()
