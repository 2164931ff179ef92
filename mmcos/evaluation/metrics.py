"""Metrics that report each dataset of a test run apart, as `DATASET/metric`."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Generic, TypeVar

import cv2
import numpy as np
from mmengine.evaluator import BaseMetric, Evaluator
from mmseg.registry import EVALUATOR, METRICS
from torch import Tensor

from mmcos.errors import MmcosError
from mmcos.inference.decision import StoredDecision, decision_of_training, in_points
from mmcos.inference.prediction import to_bytes
from mmcos.models.samples import foreground_probability
from mmcos.reports.pictures import case_pictures
from mmcos.reports.runs import SetRun
from mmcos.scoring import Judged, Worst, score_image, write_map
from mmcos.scoring.restoration import psnr, ssim
from mmcos.scoring.summary import ScoreTotals

Record = TypeVar('Record')


def map_path(folder: str | Path, sample: Mapping[str, str]) -> Path:
    """Where a test run puts the map or the picture of a sample."""
    return Path(folder, sample.get('dataset_name', 'test'), f'{_name_of(sample)}.png')


def _name_of(sample: Mapping[str, str]) -> str:
    return sample.get('name') or Path(sample.get('img_path', '')).stem


def inputs_of(data_batch: dict[str, list]) -> Sequence[Tensor]:
    """The BGR images. Test-time augmentation gives a batch for each view, and the first is the plain one."""
    inputs = data_batch['inputs']
    return inputs[0] if isinstance(inputs[0], list | tuple) else inputs


class _PerDatasetMetric(BaseMetric, Generic[Record]):
    """Appends exactly one record per image, or distributed runs would keep their padding."""

    default_prefix = ''

    def __init__(self, prefix: str | None = None) -> None:
        # 'gpu' gathers through the process group on any device; 'cpu' needs a folder that all nodes share.
        super().__init__(collect_device='gpu', prefix=prefix)

    def compute_metrics(self, results: list[tuple[str, Record | None]]) -> dict[str, float]:
        records = defaultdict(list)
        for dataset, record in results:
            if record is not None:
                records[dataset].append(record)
        return {
            f'{name}/{key}': value
            for name in records
            for key, value in self.summarise(name, records[name]).items()
        }

    def summarise(self, dataset: str, records: list[Record]) -> dict[str, float]:
        raise NotImplementedError


@METRICS.register_module()
class CODMetric(_PerDatasetMetric[tuple[Judged, float | None]]):
    """The measures of `mmcos eval`, for one- and two-channel models.

    Args:
        output_dir: where to write the maps that are scored, as `DATASET/NAME.png`.
    """

    def __init__(self, output_dir: str | None = None, prefix: str | None = None) -> None:
        super().__init__(prefix)
        self.output_dir = output_dir
        # The last one's points, and which images had an object.
        self.validation: list[tuple[float, bool]] = []
        self.keep(None)

    def keep(self, worst_of: Callable[[str], Worst] | None) -> dict[str, SetRun]:
        """Have the next pass fill what this returns, in the main process. `worst_of` chooses a dataset's mistakes."""
        self._worst_of, self._own_worst = worst_of, worst_of and cache(worst_of)
        self._runs: dict[str, SetRun] = {}
        return self._runs

    def process(self, data_batch: dict[str, list], data_samples: Sequence[dict]) -> None:
        for index, sample in enumerate(data_samples):
            prediction = to_bytes(foreground_probability(sample['seg_logits']['data']).cpu().numpy())
            labels = sample['gt_sem_seg']['data'][0]
            if labels.max() > 1:
                raise MmcosError(
                    f'{sample.get("seg_map_path", "A mask")} was loaded with labels above 1. '
                    'CODMetric needs full binary masks; load them with LoadMask.'
                )
            marked = sample['pred_sem_seg']['data'][0].bool().cpu().numpy() if 'points' in sample else None
            truth, dataset = labels.bool().cpu().numpy(), sample.get('dataset_name', 'test')
            score = score_image(prediction, truth, sample.get('score'), marked)
            confidence = sample['points'] if in_points(sample.get('threshold', 0)) else score.score
            image = Judged(_name_of(sample), score, confidence, sample.get('img_path', ''))
            self.results.append((dataset, (image, sample.get('points'))))
            # The worst of all are among each process's worst, so only those need pictures.
            if self._own_worst and self._own_worst(dataset).offer(image):
                seen = cv2.merge(list(inputs_of(data_batch)[index].cpu().numpy()[::-1]))
                image.pictures = case_pictures(seen, truth, prediction, marked)
            if self.output_dir is not None:
                write_map(map_path(self.output_dir, sample), prediction, score.score)

    def summarise(self, dataset: str, records: list[tuple[Judged, float | None]]) -> dict[str, float]:
        totals = ScoreTotals(image.score for image, _ in records)
        if self._worst_of:
            run = self._runs[dataset] = SetRun([image for image, _ in records], self._worst_of(dataset))
            for image in run.images:
                if image.pictures:
                    run.worst.offer(image)
        if dataset == 'val':
            self.validation = [(points, not one.score.empty) for one, points in records if points is not None]
        # These choose a model, which must not gain by alarming on images that have no object.
        counted = totals.counting_empty() if dataset == 'val' and totals.empty_images else {}
        return {**totals.summary(), **{f'{name}_all': value for name, value in counted.items()}}


def keep_runs(evaluator: Evaluator, worst_of: Callable[[str], Worst]) -> dict[str, SetRun]:
    """`CODMetric.keep`. It stays empty for an evaluator that has no such metric."""
    return next((metric.keep(worst_of) for metric in evaluator.metrics if isinstance(metric, CODMetric)), {})


def validated_decision(evaluator: Evaluator | None, threshold: float) -> StoredDecision:
    """For the weights that were last validated, in the main process. `threshold` is the config's."""
    metrics = [metric for metric in (evaluator.metrics if evaluator else ()) if isinstance(metric, CODMetric)]
    seen = metrics[0].validation if metrics else []
    return decision_of_training([points for points, _ in seen], [has for _, has in seen], threshold)


@METRICS.register_module()
class RestorationMetric(_PerDatasetMetric[tuple[float, ...]]):
    """`psnr` and `ssim` of the restored image at the network's size, and the input's own `input_psnr`."""

    def process(self, data_batch: dict[str, list], data_samples: Sequence[dict]) -> None:
        for bgr, sample in zip(inputs_of(data_batch), data_samples):
            record = None
            if 'restored' in sample and 'gt_clean' in sample:
                clean, seen = (
                    x.permute(1, 2, 0).contiguous().cpu().numpy()
                    for x in (sample['gt_clean']['data'], bgr.flip(0))
                )
                restored = to_bytes(sample['restored']['data'].permute(1, 2, 0).float().cpu().numpy())
                record = psnr(restored, clean), ssim(restored, clean), psnr(seen, clean)
            self.results.append((sample.get('dataset_name', 'test'), record))

    def summarise(self, dataset: str, records: list[tuple[float, ...]]) -> dict[str, float]:
        return dict(zip(('psnr', 'ssim', 'input_psnr'), np.mean(records, axis=0).tolist()))


@EVALUATOR.register_module()
class CODEvaluator(Evaluator):
    """Several metrics that still take the `output_dir` and `keep_results` that mmseg's `--out` sets."""

    def __init__(
        self, metrics: Sequence[object], output_dir: str | None = None, keep_results: bool = False
    ) -> None:
        super().__init__(metrics)
        for metric in self.metrics:
            if output_dir is not None and isinstance(metric, CODMetric):
                metric.output_dir = output_dir
