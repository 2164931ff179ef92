"""Scoring checkpoints over each degradation and level."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from mmengine.config import Config
from mmengine.dataset import pseudo_collate
from mmengine.evaluator import Evaluator
from torch.utils.data import DataLoader
from tqdm import tqdm

from mmcos.apis.loading import load_torch
from mmcos.apis.test import Scores, by_dataset
from mmcos.checkpoints.format import read_checkpoint, record_of, stored_setting
from mmcos.checkpoints.lineage import seen_images
from mmcos.datasets.concealed import ConcealedDataset
from mmcos.errors import MmcosError
from mmcos.evaluation.metrics import CODMetric, RestorationMetric
from mmcos.folders.checking import check_split
from mmcos.folders.layouts import remembering
from mmcos.folders.leaks import trained_among
from mmcos.folders.splits import all_pairs, split_pairs
from mmcos.inference import Predictor
from mmcos.models.serving import input_steps, predict_samples
from mmcos.settings import Inputs


@remembering()
def robustness(
    checkpoints: Mapping[str, Path],
    data_root: Path,
    degradations: Sequence[str],
    levels: Sequence[str],
    task: str | None = None,
    seed: int = 0,
    keep_trained: bool = False,
    device: str | None = None,
    fast: bool | str = True,
) -> list[dict[str, object]]:
    """A row for each model, test set and condition. The task defaults to each checkpoint's own."""
    records = {name: record_of(read_checkpoint(path, whole=False)) for name, path in checkpoints.items()}
    tasks = {
        name: task or str(stored_setting(record, 'test_dataloader', 'dataset').get('task', 'custom'))
        for name, record in records.items()
    }
    # All models are scored on the same images, so what any of them trained on is left out.
    seen = [] if keep_trained else [image for record in records.values() for image in seen_images(record)]
    left_out = {kind: _check(data_root, kind, seen) for kind in set(tasks.values())}
    conditions = [(None, levels[0]), *((preset, level) for preset in degradations for level in levels)]
    rows: list[dict[str, object]] = []
    for name, path in checkpoints.items():
        backend, cfg = load_torch(path, device, fast)
        for preset, level in tqdm(conditions, name, unit='condition', disable=None):
            steps = degrading_pipeline(cfg, preset, level, seed)
            dataset = ConcealedDataset(
                str(data_root), tasks[name], 'test', leave_out=left_out[tasks[name]], pipeline=steps
            )
            batch_size = 8 if Inputs.of(steps).have_one_size else 1
            workers = 4 if backend.device.type == 'cuda' else 0
            loader: DataLoader[dict] = DataLoader(
                dataset, batch_size, num_workers=workers, collate_fn=pseudo_collate
            )
            condition = dict(degradation=preset or 'clean', level=level if preset else 'none')
            for set_name, scores in _score(Predictor(backend), loader).items():
                rows.append(dict(model=name, dataset=set_name, **condition, **scores))
    return rows


def degrading_pipeline(cfg: Config, preset: str | None, level: str, seed: int) -> list[dict[str, object]]:
    """Degrades at the model's input size, as a test run does."""
    degrade: dict[str, object] = dict(type='Degrade', preset=preset, level=level, seed=seed)
    return [
        dict(type='LoadImage'),
        *input_steps(cfg.test_pipeline),
        degrade,
        dict(type='LoadMask'),
        dict(type='PackInputs'),
    ]


def _check(root: Path, task: str, seen: Sequence[str]) -> list[str]:
    check_split(root, task, 'test')
    sets = split_pairs(root, task, 'test')
    if any(pair.clean for pair in all_pairs(sets)):
        raise MmcosError(f'{root} holds degraded images with clean counterparts; give clean images alone.')
    return trained_among(sets, seen)


def _score(predictor: Predictor, loader: DataLoader) -> Scores:
    evaluator = Evaluator([CODMetric(), RestorationMetric()])
    for batch in loader:
        evaluator.process(predict_samples(predictor, batch), batch)
    return by_dataset(evaluator.evaluate(len(loader.sampler)))  # type: ignore[arg-type]
