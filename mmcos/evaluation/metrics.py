"""Metrics that report each dataset of a test run apart, as `DATASET/metric`."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.evaluator import BaseMetric, Evaluator
from mmseg.registry import EVALUATOR, METRICS

from mmcos.errors import MmcosError
from mmcos.imaging.writing import write_image
from mmcos.probability import foreground_probability, to_bytes
from mmcos.scoring.measures import score_image
from mmcos.scoring.restoration import psnr, ssim
from mmcos.scoring.summary import ScoreTotals


class _PerDatasetMetric(BaseMetric):
    """Appends exactly one record per image, or distributed runs would keep their padding."""

    default_prefix = ''

    def __init__(self, prefix: str | None = None) -> None:
        # 'gpu' gathers through the process group on any device; 'cpu' needs a folder that all nodes share.
        super().__init__(collect_device='gpu', prefix=prefix)

    def compute_metrics(self, results: list[tuple[str, Any]]) -> dict[str, float]:
        records = defaultdict(list)
        for dataset, record in results:
            if record is not None:
                records[dataset].append(record)
        return {
            f'{name}/{key}': value for name in records for key, value in self.summarise(records[name]).items()
        }

    def summarise(self, records: list[Any]) -> dict[str, float]:
        raise NotImplementedError


@METRICS.register_module()
class CODMetric(_PerDatasetMetric):
    """The measures of `mmcos eval`, for one- and two-channel models.

    Args:
        output_dir: where to write the maps that are scored, as `DATASET/NAME.png`.
    """

    def __init__(self, output_dir: str | None = None, prefix: str | None = None) -> None:
        super().__init__(prefix)
        self.output_dir = output_dir

    def process(self, data_batch: Any, data_samples: Sequence[dict[str, Any]]) -> None:
        for sample in data_samples:
            prediction = to_bytes(foreground_probability(sample['seg_logits']['data']))
            labels = sample['gt_sem_seg']['data'][0]
            if labels.max() > 1:
                raise MmcosError(
                    f'{sample.get("seg_map_path", "A mask")} was loaded with labels above 1. '
                    'CODMetric needs full binary masks; load them with LoadMask.'
                )
            dataset = sample.get('dataset_name', 'test')
            self.results.append((dataset, score_image(prediction, labels.bool().cpu().numpy())))
            if self.output_dir is not None:
                name = sample.get('name') or Path(sample['img_path']).stem
                write_image(Path(self.output_dir, dataset, f'{name}.png'), prediction)

    def summarise(self, records: list[Any]) -> dict[str, float]:
        totals = ScoreTotals()
        for score in records:
            totals.add(score)
        return totals.summary()


@METRICS.register_module()
class RestorationMetric(_PerDatasetMetric):
    """`psnr` and `ssim` of the restored image at the network's size, and the input's own `input_psnr`."""

    def process(self, data_batch: Any, data_samples: Sequence[dict[str, Any]]) -> None:
        inputs = data_batch['inputs']
        # Test-time augmentation gives a batch for each view; the first is the plain one.
        inputs = inputs[0] if isinstance(inputs[0], list | tuple) else inputs
        for bgr, sample in zip(inputs, data_samples):
            record = None
            if 'restored' in sample and 'gt_clean' in sample:
                clean, seen = (
                    x.permute(1, 2, 0).contiguous().cpu().numpy()
                    for x in (sample['gt_clean']['data'], bgr.flip(0))
                )
                restored = to_bytes(sample['restored']['data'])
                record = psnr(restored, clean), ssim(restored, clean), psnr(seen, clean)
            self.results.append((sample.get('dataset_name', 'test'), record))

    def summarise(self, records: list[Any]) -> dict[str, float]:
        return dict(zip(('psnr', 'ssim', 'input_psnr'), np.mean(records, axis=0).tolist()))


@EVALUATOR.register_module()
class CODEvaluator(Evaluator):
    """Several metrics that still take the `output_dir` and `keep_results` that mmseg's `--out` sets."""

    def __init__(
        self, metrics: Sequence[Any], output_dir: str | None = None, keep_results: bool = False
    ) -> None:
        super().__init__(metrics)
        for metric in self.metrics:
            if output_dir is not None and isinstance(metric, CODMetric):
                metric.output_dir = output_dir
