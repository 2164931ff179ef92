"""Metrics that report each dataset of a test run apart, as `DATASET/metric`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np
from mmengine.evaluator import BaseMetric, Evaluator
from mmseg.registry import EVALUATOR, METRICS

from mmcos.errors import MmcosError
from mmcos.inference.decision import StoredDecision, decision_of_training
from mmcos.inference.prediction import to_bytes
from mmcos.models.samples import foreground_probability
from mmcos.scoring import write_map
from mmcos.scoring.measures import ImageScore, score_image
from mmcos.scoring.restoration import psnr, ssim
from mmcos.scoring.summary import ScoreTotals

Record = TypeVar('Record')


def map_path(folder: str | Path, sample: Mapping[str, str]) -> Path:
    """Where a test run puts the map or the picture of a sample."""
    name = sample.get('name') or Path(sample['img_path']).stem
    return Path(folder, sample.get('dataset_name', 'test'), f'{name}.png')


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
class CODMetric(_PerDatasetMetric[tuple[ImageScore, float | None]]):
    """The measures of `mmcos eval`, for one- and two-channel models.

    Args:
        output_dir: where to write the maps that are scored, as `DATASET/NAME.png`.
    """

    def __init__(self, output_dir: str | None = None, prefix: str | None = None) -> None:
        super().__init__(prefix)
        self.output_dir = output_dir
        self.validation: list[
            tuple[float, bool]
        ] = []  # the last one's points, and which images had an object

    def process(self, data_batch: dict[str, list], data_samples: Sequence[dict]) -> None:
        for sample in data_samples:
            prediction = to_bytes(foreground_probability(sample['seg_logits']['data']).cpu().numpy())
            labels = sample['gt_sem_seg']['data'][0]
            if labels.max() > 1:
                raise MmcosError(
                    f'{sample.get("seg_map_path", "A mask")} was loaded with labels above 1. '
                    'CODMetric needs full binary masks; load them with LoadMask.'
                )
            marked = sample['pred_sem_seg']['data'][0].bool().cpu().numpy() if 'points' in sample else None
            score = score_image(prediction, labels.bool().cpu().numpy(), sample.get('score'), marked)
            self.results.append((sample.get('dataset_name', 'test'), (score, sample.get('points'))))
            if self.output_dir is not None:
                write_map(map_path(self.output_dir, sample), prediction, score.score)

    def summarise(self, dataset: str, records: list[tuple[ImageScore, float | None]]) -> dict[str, float]:
        totals = ScoreTotals()
        for score, _ in records:
            totals.add(score)
        if dataset == 'val':
            self.validation = [(points, not score.empty) for score, points in records if points is not None]
        # These choose a model, which must not gain by alarming on images that have no object.
        counted = totals.counting_empty() if dataset == 'val' and totals.empty_images else {}
        return {**totals.summary(), **{f'{name}_all': value for name, value in counted.items()}}


def validated_decision(evaluator: Evaluator | None, threshold: float) -> StoredDecision:
    """For the weights that were last validated, in the main process. `threshold` is the config's."""
    metrics = [metric for metric in (evaluator.metrics if evaluator else ()) if isinstance(metric, CODMetric)]
    seen = metrics[0].validation if metrics else []
    return decision_of_training([points for points, _ in seen], [has for _, has in seen], threshold)


@METRICS.register_module()
class RestorationMetric(_PerDatasetMetric[tuple[float, ...]]):
    """`psnr` and `ssim` of the restored image at the network's size, and the input's own `input_psnr`."""

    def process(self, data_batch: dict[str, list], data_samples: Sequence[dict]) -> None:
        inputs = data_batch['inputs']
        # Test-time augmentation gives a batch for each view; the first is the plain one.
        inputs = list(inputs[0]) if isinstance(inputs[0], list | tuple) else inputs
        for bgr, sample in zip(inputs, data_samples):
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
