"""Several runs of one config, whose spread shows how much of a difference is luck."""

import json
from collections.abc import Sequence
from pathlib import Path
from statistics import mean, stdev

from mmengine.config import Config

from mmcos.apis.running import check_data
from mmcos.apis.test import Scores, test
from mmcos.apis.train import train
from mmcos.errors import MmcosError
from mmcos.log import logger


def train_seeds(cfg: Config, seeds: Sequence[int]) -> Scores:
    """Train and test each seed in `seed_N` of the work folder, going on where an earlier call stopped.

    Returns each test set's scores by seed, and their mean and standard deviation.
    """
    if len(set(seeds)) < len(seeds):
        raise MmcosError('--seeds names a seed twice.')
    if not cfg.get('test_dataloader'):
        raise MmcosError('--seeds tests each run, but this config has no test_dataloader.')
    check_data(cfg.test_dataloader)
    runs: dict[int, Scores] = {}
    for seed in seeds:
        run = cfg.copy()
        run.merge_from_dict({'randomness.seed': seed, 'work_dir': str(Path(cfg.work_dir, f'seed_{seed}'))})
        logger.info(f'Seed {seed}, in {run.work_dir}.')
        model, scores = train(run, resume=True), Path(run.work_dir, 'metrics.json')
        tested = scores.exists() and scores.stat().st_mtime_ns > model.stat().st_mtime_ns
        maps = Path(run.work_dir, 'maps')
        runs[seed] = json.loads(scores.read_text()) if tested and maps.is_dir() else test(run, model, maps)
    rows: Scores = {}
    for dataset, first in runs[seeds[0]].items():
        rows.update({f'{dataset}, seed {seed}': runs[seed][dataset] for seed in seeds})
        measures = {key: [runs[seed][dataset][key] for seed in seeds] for key in first if 'images' not in key}
        for name, summarise in (('mean', mean), ('deviation', stdev)) if len(seeds) > 1 else ():
            rows[f'{dataset}, {name}'] = {key: float(summarise(values)) for key, values in measures.items()}
    return rows
