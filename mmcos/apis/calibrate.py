"""Choosing the threshold that gives a wanted rate of false alarms."""

from collections.abc import Sequence
from pathlib import Path

from tqdm import tqdm

from mmcos.folders.checking import check_split
from mmcos.folders.layouts import find_sets, remembering
from mmcos.folders.leaks import trained_among
from mmcos.folders.outputs import Results
from mmcos.folders.pairing import read_truth
from mmcos.folders.splits import all_pairs, split_pairs
from mmcos.inference import Predictor
from mmcos.log import logger
from mmcos.parallel import parallel_map
from mmcos.reports.detection import write_curve
from mmcos.scoring.detection import Calibration, calibrate


@remembering()
def calibrate_model(
    predictor: Predictor, root: Path, false_alarms: float, curve: Path, seen: Sequence[str] = ()
) -> Calibration:
    """On the `val` folder where there is one beside a `test`, so that the test stays untouched; else on the test."""
    split = 'val' if find_sets(root, 'custom', 'val') else 'test'
    check_split(root, 'custom', 'train' if split == 'val' else 'test')
    sets = split_pairs(root, 'custom', split, val_at_least=0)
    skipped = set(trained_among(sets, seen))
    pairs = [pair for pair in all_pairs(sets) if str(pair.image) not in skipped]
    results = Results(curve.parent, {curve: None}, [root])
    has_object = list(parallel_map(lambda pair: bool(read_truth(pair).any()), pairs))
    calibrate([0.5] * len(pairs), has_object, false_alarms)  # too few images are refused before the long part
    logger.info(f'Calibrating on {len(pairs):,} images of {pairs[0].image.parent}.')
    scores = [predictor(pair.image).score for pair in tqdm(pairs, unit='image', disable=None)]
    calibration = calibrate(scores, has_object, false_alarms)
    write_curve(curve, scores, has_object, calibration)
    results.record(curve)
    return calibration
