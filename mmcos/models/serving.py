"""A segmentor behind the predictor, for files and for a data loader's batches alike."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import cv2
import numpy as np
import torch
from mmengine.config import ConfigDict
from mmengine.dataset import Compose
from mmengine.model import BaseTTAModel
from mmengine.structures import PixelData
from mmseg.models import BaseSegmentor
from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from mmseg.registry import MODELS
from mmseg.structures import SegDataSample

from mmcos.imaging.reading import read_image
from mmcos.imaging.resizing import resize_photo
from mmcos.inference import Maps, ModelInfo, Prediction, Predictor, Prepared, StoredDecision
from mmcos.inference.decision import points, sigmoid
from mmcos.inference.prediction import to_probability
from mmcos.inference.second_look import detail_of
from mmcos.inference.torch_backend import TorchBackend
from mmcos.models.samples import foreground_probability
from mmcos.models.segmentors import on_tensors
from mmcos.nn.fast import FastPath
from mmcos.runs import RunSpec, input_steps


def serve(
    model: BaseSegmentor,
    pipeline: Sequence[ConfigDict],
    fast: FastPath,
    frozen: bool = True,
    decision: StoredDecision | None = None,
    bits: int | None = None,
) -> TorchBackend:
    """pipeline: the one that the model is tested with."""
    steps, ours = input_steps(pipeline), on_tensors(model)
    inputs, fit = RunSpec.of(steps), None
    if inputs.size is None or len(steps) > 1:
        fit = partial(_transformed, Compose(steps))
    size = inputs.size if inputs.size and (inputs.tile or not fit) else None
    height, width = size or _transformed(Compose(steps), np.zeros((512, 512, 3), np.uint8)).shape[:2]
    head: BaseDecodeHead = (
        model.decode_head[-1] if isinstance(model.decode_head, torch.nn.ModuleList) else model.decode_head
    )
    fit = None if inputs.tile else fit
    info = ModelInfo(
        (height, width),
        bool(inputs.tile),
        head.threshold or 0.5,
        ours.restores,
        head.align_corners,
        own_resizing=fit is not None,
        bits=bits,
        decision=decision or {},
    )
    return TorchBackend(ours, info, fast, frozen, fit)


def _transformed(pipeline: Compose, photo: np.ndarray) -> np.ndarray:
    sample = dict(
        img=cv2.cvtColor(photo, cv2.COLOR_RGB2BGR), img_shape=photo.shape[:2], ori_shape=photo.shape[:2]
    )
    return cv2.cvtColor(pipeline(sample)['img'], cv2.COLOR_BGR2RGB)


def predict_samples(
    predictor: Predictor, batch: dict[str, list], stages: bool = False
) -> list[SegDataSample]:
    """Fill a loader's samples with what mmseg's `predict` gives, and with each image's `score` and `points`."""
    samples = batch['data_samples']
    prepared = [_prepared(predictor, bgr, sample) for bgr, sample in zip(batch['inputs'], samples)]
    restore = stages or any('gt_clean' in sample for sample in samples)
    for sample, prediction in zip(samples, predictor.infer(prepared, restore, stages)):
        if sample.get('flip'):
            prediction = replace(
                prediction, maps=prediction.maps.each(partial(_flipped, sample.flip_direction))
            )
        maps = prediction.maps
        fields = dict(
            restored=maps.restored,
            stage_masks=None if maps.stages is None else to_probability(maps.stages),
            stage_backgrounds=maps.backgrounds,
        )
        _fill(sample, prediction, **fields)
    return samples


def decide_again(sample: SegDataSample, probability: torch.Tensor) -> None:
    """Give a sample another (H,W) map, such as the mean of several views, and the decision that follows."""
    logits = probability.double().logit(1e-15).float().cpu().numpy()
    settings = sample.get('threshold', 0.5), sample.get('min_area', 0)
    _fill(sample, Prediction(Maps(logits[..., None]), logits.shape, *settings))


def _prepared(predictor: Predictor, bgr: torch.Tensor, sample: SegDataSample) -> Prepared:
    pixels = cv2.merge(list(bgr.numpy()[::-1]))
    item = Prepared(pixels, tuple(sample.ori_shape), sample.get('tile'))
    if not predictor.second_look or item.tile:
        return item
    # Where the loader has done more than resize the photo, the file would show what the model must not see.
    photo, size = read_image(sample.img_path, bits=predictor.backend.info.bits), pixels.shape[:2]
    is_plain = np.array_equal(resize_photo(photo, size), pixels)
    return item._replace(detail=detail_of(photo, size) if is_plain else pixels)


def _fill(sample: SegDataSample, prediction: Prediction, **others: np.ndarray | None) -> None:
    own = dict(seg_logits=prediction.probability, pred_sem_seg=prediction.mask.view(np.uint8))
    for name, values in (own | others).items():
        if values is not None:
            setattr(sample, name, PixelData(data=torch.from_numpy(np.atleast_3d(values)).permute(2, 0, 1)))
    scores = dict(score=sigmoid(prediction.peak), points=points(prediction.peak))
    sample.set_metainfo(dict(scores, threshold=prediction.threshold, min_area=prediction.min_area))


def _flipped(direction: str, maps: np.ndarray) -> np.ndarray:
    return np.flip(maps, {'horizontal': (1,), 'vertical': (0,), 'diagonal': (0, 1)}[direction]).copy()


@MODELS.register_module()
class ProbabilityTTAModel(BaseTTAModel):
    """mmseg's `SegTTAModel` applies a second sigmoid to one-channel heads, which makes all foreground."""

    def merge_preds(self, data_samples_list: Sequence[Sequence[SegDataSample]]) -> list[SegDataSample]:
        threshold = self.module.decode_head.threshold or 0.5  # mmseg's own `predict` notes none
        merged = []
        for views in data_samples_list:
            probabilities = [foreground_probability(view.seg_logits.data) for view in views]
            # The first view is the plain one, so its truth and restored image are the sample's own.
            views[0].set_metainfo(dict(threshold=views[0].get('threshold', threshold)))
            decide_again(views[0], torch.stack(probabilities).mean(0))
            merged.append(views[0])
        return merged
