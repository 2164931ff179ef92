"""Testing."""

import json
from collections.abc import Mapping
from itertools import takewhile
from pathlib import Path
from typing import Any

from mmengine.config import Config

from mmcos.apis.preparing import build_runner, check_data, skip_pretrained
from mmcos.errors import MmcosError
from mmcos.files import CONFIG_FOLDER
from mmcos.reports.text import markdown_table, write_text
from mmcos.settings import typed_parts

Scores = dict[str, dict[str, float]]
_SHOWN = (
    'images',
    's_measure',
    'weighted_f',
    'e_mean',
    'mae',
    'dice',
    'dice_mean',
    'false_alarm_rate',
    'psnr',
    'ssim',
)


def test(
    cfg: Config,
    checkpoint: str | Path,
    out: str | Path | None = None,
    show_dir: str | Path | None = None,
    tta: bool = False,
) -> Scores:
    """Score a checkpoint, and write `metrics.json` in the work folder. Returns `{dataset: {metric: value}}`."""
    cfg = cfg.copy()
    if not cfg.get('test_dataloader'):
        raise MmcosError('This config has no test_dataloader.')
    check_data(cfg.test_dataloader)
    skip_pretrained(cfg.model)
    cfg.load_from, cfg.resume = str(checkpoint), False
    # A checkpoint already holds the averaged weights.
    cfg.custom_hooks = [hook for hook in cfg.get('custom_hooks') or () if hook['type'] != 'EMAHook']
    if out is not None:
        _refuse_data_folder(cfg, out, '--out')
        evaluators = cfg.test_evaluator if isinstance(cfg.test_evaluator, list) else [cfg.test_evaluator]
        evaluators[0]['output_dir'] = str(out)
    if show_dir is not None:
        _refuse_data_folder(cfg, show_dir, '--show-dir')
        if out is not None and Path(out).resolve() == Path(show_dir).resolve():
            raise MmcosError('--out and --show-dir write files of the same names; give each its own folder.')
        cfg.default_hooks.visualization.update(type='PictureHook', draw=True)
        cfg.visualizer.save_dir = str(show_dir)
    if tta:
        cfg.test_dataloader.dataset.pipeline = _augmented(cfg)
        cfg.model = dict(type='ProbabilityTTAModel', module=cfg.model)
    runner = build_runner(cfg)
    scores = by_dataset(runner.test())
    if runner.rank == 0:
        write_text(Path(cfg.work_dir, 'metrics.json'), json.dumps(scores, indent=2) + '\n')
    return scores


def _augmented(cfg: Config) -> list[Any]:
    """The loader's own pipeline with the views of `tta_pipeline`, so that both score the same data."""
    steps = cfg.test_dataloader.dataset.pipeline
    names = [step['type'] for step in steps]
    if 'LoadMask' not in names:
        return cfg.tta_pipeline
    if not any(step['type'] == 'LoadMask' for step in typed_parts(cfg.get('tta_pipeline'))):
        cfg = Config.fromfile(CONFIG_FOLDER / '_base_/datasets/cod.py')  # an inherited one fits other data
    views = takewhile(lambda choices: choices[0]['type'] != 'LoadMask', cfg.tta_pipeline[-1]['transforms'])
    split = names.index('LoadMask')
    return [
        *steps[:split],
        dict(type='TestTimeAug', transforms=[*views, *([step] for step in steps[split:])]),
    ]


def by_dataset(metrics: Mapping[str, float]) -> Scores:
    scores: Scores = {}
    for key, value in metrics.items():
        dataset, _, metric = key.rpartition('/')
        scores.setdefault(dataset or 'test', {})[metric] = value if isinstance(value, int) else float(value)
    return scores


def score_table(scores: Mapping[str, Mapping[str, float]]) -> str:
    """The main measures, as Markdown."""
    present = list(dict.fromkeys(key for row in scores.values() for key in row))
    keys = [key for key in _SHOWN if key in present] or present

    def cell(value: float | None) -> str:
        return '' if value is None else str(value) if isinstance(value, int) else f'{value:.3f}'

    return markdown_table(
        ['dataset', *keys], ([name, *(cell(row.get(k)) for k in keys)] for name, row in scores.items())
    )


def _refuse_data_folder(cfg: Config, folder: str | Path, flag: str) -> None:
    """Maps are named like masks, so among the data they could replace it, or be read as it."""
    for dataset in typed_parts(cfg.test_dataloader):
        if 'data_root' in dataset and Path(folder).resolve().is_relative_to(
            Path(dataset['data_root']).resolve()
        ):
            raise MmcosError(
                f'{flag} {folder} lies inside the dataset; choose a folder outside {dataset["data_root"]}.'
            )
