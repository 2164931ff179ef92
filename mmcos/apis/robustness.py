"""Scoring checkpoints over each degradation and level."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mmengine.evaluator import Evaluator
from mmengine.runner import Runner
from torch import no_grad
from tqdm import tqdm

from mmcos.apis.predictor import Predictor, input_steps
from mmcos.apis.preparing import check_data
from mmcos.apis.test import by_dataset
from mmcos.datasets.concealed import ConcealedDataset
from mmcos.engine.checkpoints import read_checkpoint
from mmcos.errors import MmcosError
from mmcos.evaluation.metrics import CODMetric, RestorationMetric
from mmcos.folders.layouts import find_sets


def robustness(
    checkpoints: Mapping[str, Path],
    data_root: str | Path,
    degradations: Sequence[str],
    levels: Sequence[str],
    task: str | None = None,
    seed: int = 0,
    **predictor_options: Any,
) -> list[dict[str, Any]]:
    """A row for each model, test set and condition. The task defaults to each checkpoint's own."""
    tasks = {name: task or _trained_task(path) for name, path in checkpoints.items()}
    for kind in set(tasks.values()):
        check_data(dict(type='ConcealedDataset', data_root=data_root, task=kind, split='test'))
        if any(pair.clean for found in find_sets(data_root, kind, 'test').values() for pair in found.pairs):
            raise MmcosError(
                f'{data_root} holds degraded images with clean counterparts; give clean images alone.'
            )
    conditions = [(None, levels[0]), *((preset, level) for preset in degradations for level in levels)]
    rows = []
    for name, path in checkpoints.items():
        predictor = Predictor(path, **predictor_options)
        for preset, level in tqdm(conditions, name, unit='condition', disable=None):
            dataset = degraded_dataset(
                predictor, data_root, tasks[name], 'test', preset=preset, level=level, seed=seed
            )
            condition = dict(degradation=preset or 'clean', level=level if preset else 'none')
            for set_name, scores in _score(predictor, dataset).items():
                rows.append(dict(model=name, dataset=set_name, **condition, **scores))
    return rows


def degraded_dataset(
    predictor: Predictor, data_root: str | Path, task: str, split: str, **degradation: Any
) -> ConcealedDataset:
    """A split at the model's input size, degraded as a test run would degrade it."""
    resizing = input_steps(predictor.model.cfg)[:-1]
    steps = [
        dict(type='LoadImage'),
        *resizing,
        dict(type='Degrade', **degradation),
        dict(type='LoadMask'),
        dict(type='PackInputs'),
    ]
    return ConcealedDataset(str(data_root), task, split, pipeline=steps)


def _trained_task(path: Path) -> str:
    config = read_checkpoint(path)['meta'].get('mmcos', {}).get('config', {})
    return str((config.get('test_dataloader') or {}).get('dataset', {}).get('task', 'custom'))


@no_grad()
def _score(predictor: Predictor, dataset: ConcealedDataset) -> dict[str, dict[str, float]]:
    same_size = any(step['type'] == 'ResizeInput' for step in predictor.model.cfg.test_pipeline)
    loader = dict(
        dataset=dataset,
        batch_size=8 if same_size else 1,
        num_workers=4 if predictor.device.type == 'cuda' else 0,
        sampler=dict(type='DefaultSampler', shuffle=False),
    )
    evaluator = Evaluator([CODMetric(), RestorationMetric()])
    for batch in Runner.build_dataloader(loader):
        evaluator.process(predictor.model.test_step(batch), batch)
    return by_dataset(evaluator.evaluate(len(dataset)))
