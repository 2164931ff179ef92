"""Testing."""

import json
from collections.abc import Mapping
from itertools import takewhile
from pathlib import Path

from mmengine.config import Config, ConfigDict

from mmcos.apis.running import build_runner, check_data, name_degradation, our_datasets, pairs_of, register
from mmcos.errors import MmcosError
from mmcos.files import CONFIG_FOLDER
from mmcos.folders.layouts import remembering
from mmcos.folders.leaks import trained_among
from mmcos.folders.outputs import Results, guard_inputs
from mmcos.folders.splits import all_pairs
from mmcos.log import logger
from mmcos.reports.text import escape_markdown, markdown_table, write_text
from mmcos.settings import Inputs, typed_parts

Scores = dict[str, dict[str, float]]
_SHOWN = (
    *('images', 's_measure', 'weighted_f', 'e_mean', 'mae', 'dice', 'dice_mean'),
    *('false_alarm_rate', 'auroc', 'objects_found', 'psnr', 'ssim'),
)


@remembering()
def test(
    cfg: Config,
    checkpoint: str | Path,
    out: str | Path | None = None,
    show_dir: str | Path | None = None,
    tta: bool = False,
    keep_trained: bool = False,
) -> Scores:
    """Score a checkpoint. Returns `{dataset: {metric: value}}`, which `metrics.json` in the work folder gets too."""
    cfg = cfg.copy()
    if not cfg.get('test_dataloader'):
        raise MmcosError('This config has no test_dataloader.')
    if out is not None and show_dir is not None and Path(out).resolve() == Path(show_dir).resolve():
        raise MmcosError('--out and --show-dir write files of the same names; give each its own folder.')
    check_data(cfg.test_dataloader)
    register(cfg)
    tested = _match_checkpoint(cfg, checkpoint, keep_trained)
    maps, pictures = (None if folder is None else _guard(cfg, Path(folder)) for folder in (out, show_dir))
    if maps:
        evaluators = cfg.test_evaluator if isinstance(cfg.test_evaluator, list) else [cfg.test_evaluator]
        evaluators[0]['output_dir'] = str(out)
    if pictures:
        cfg.default_hooks.visualization.update(type='PictureHook', draw=True)
        cfg.visualizer.save_dir = str(show_dir)
    if tta:
        cfg.test_dataloader.dataset.pipeline = _augmented(cfg)
        cfg.model = dict(type='ProbabilityTTAModel', module=cfg.model)
    runner = build_runner(cfg)
    for results, writers in ((maps, runner.test_evaluator.metrics), (pictures, runner.hooks)):
        for writer in writers:
            if results and hasattr(writer, 'record'):
                writer.record = results.record
    scores = by_dataset(runner.test())
    if runner.rank == 0:
        tested.update(tta=tta, fast=cfg.get('fast', True))
        write_text(
            Path(runner.log_dir, 'scores.json'), json.dumps(dict(tested, scores=scores), indent=2) + '\n'
        )
        write_text(Path(cfg.work_dir, 'metrics.json'), json.dumps(scores, indent=2) + '\n')
    return scores


def _match_checkpoint(cfg: Config, source: str | Path, keep_trained: bool) -> dict[str, object]:
    """Make the config one that tests this checkpoint. Returns what is being tested."""
    from mmcos.apis.as_trained import refuse_other_settings
    from mmcos.checkpoints.format import read_checkpoint, record_of, stored_setting
    from mmcos.checkpoints.lineage import seen_images
    from mmcos.checkpoints.migration import inherit
    from mmcos.checkpoints.pretrained import skip_pretrained

    checkpoint = {} if '://' in str(source) else read_checkpoint(source, whole=False)
    skip_pretrained(cfg.model)
    cfg.load_from, cfg.resume = str(source), False
    # A checkpoint already holds the averaged weights.
    cfg.custom_hooks = [hook for hook in cfg.get('custom_hooks') or () if hook['type'] != 'EMAHook']
    if record := record_of(checkpoint):
        inherit(cfg.model, stored_setting(record))
        refuse_other_settings(cfg, checkpoint, source)
    inputs, data = Inputs.of(cfg.test_dataloader), []
    for dataset in our_datasets(cfg.test_dataloader):
        sets = pairs_of(dataset)
        skips = dataset.get('split') == 'test' and not keep_trained
        dataset.leave_out = trained_among(sets, seen_images(record)) if skips else []
        pairs = all_pairs(sets)
        count = len(pairs) - len(dataset.leave_out)
        degradation = name_degradation(pairs, inputs)
        logger.info(
            f'Testing {source} on {count:,} pairs of {dataset.data_root}: {inputs.name_size()}, {degradation}.'
        )
        data.append(dict(root=dataset.data_root, degradation=degradation, left_out=list(dataset.leave_out)))
    step = checkpoint.get('meta', {}).get('iter')
    return dict(checkpoint=str(source), step=step, data=data, size=inputs.size, tiled=inputs.tiled)


def _guard(cfg: Config, folder: Path) -> Results | None:
    """Maps are named like masks, so they could replace the data, or be read as it."""
    from mmseg.registry import DATASETS

    from mmcos.evaluation.metrics import map_path

    dataset = DATASETS.build(cfg.test_dataloader.dataset)
    samples = [dataset.get_data_info(index) for index in range(len(dataset))]
    planned = {map_path(folder, sample): Path(sample['img_path']) for sample in samples}
    roots = [Path(part['data_root']) for part in typed_parts(cfg.test_dataloader) if part.get('data_root')]
    guard_inputs(planned, roots)
    return Results(folder, planned)


def _augmented(cfg: Config) -> list[ConfigDict]:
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

    rows = ([escape_markdown(name), *(cell(row.get(key)) for key in keys)] for name, row in scores.items())
    return markdown_table(['dataset', *keys], rows)
