"""Choosing the threshold that gives a wanted rate of false alarms, and writing a model that has it."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from tqdm import tqdm

from mmcos.apis.loading import is_onnx, model_file, trained_on
from mmcos.errors import MmcosError, name_some, require
from mmcos.files import atomic_path
from mmcos.folders.checking import check_split
from mmcos.folders.copies import fingerprints
from mmcos.folders.layouts import DataFolder, masks_among
from mmcos.folders.leaks import seen_among, trained_among
from mmcos.folders.naming import folder_name, split_of
from mmcos.folders.outputs import guard
from mmcos.folders.pairing import Pair, Sets, all_pairs, read_truth
from mmcos.folders.walking import data_files, is_picture
from mmcos.inference import Predictor, StoredDecision
from mmcos.inference.decision import EVEN, FALSE_ALARMS, LOWEST, calibrated, points
from mmcos.inference.onnx_backend import METADATA_KEY
from mmcos.log import logger
from mmcos.parallel import parallel_map
from mmcos.reports.plots import check_curve, write_curve
from mmcos.scoring.detection import Calibration, calibrate

EMPTY = 'empty'
Labels = dict[Path, bool]  # whether each photo holds an object
_AT_THRESHOLD = ('false_alarm_rate', 'false_alarm_area', 'found_rate', 'objects_found')


def calibrate_model(
    predictor: Predictor,
    source: str | Path,
    root: Path,
    curve: Path,
    false_alarms: float = FALSE_ALARMS,
    save: Path | None = None,
    empty: Sequence[str] = (),
    keep_trained: bool = False,
) -> Calibration:
    """`predictor` runs the model `source`. The curve is drawn only if some photos hold an object."""
    check_curve(curve)
    if save:
        _check_copy(source, save)
    labels = _labels(root, empty, () if keep_trained else trained_on(source, predictor.backend))
    has_object = list(labels.values())
    calibrate([EVEN] * len(labels), has_object, false_alarms)  # too few are refused before the long part
    with ExitStack() as guards:
        for path in filter(None, (curve if any(has_object) else None, save)):
            guards.enter_context(guard(path.parent, [path], [root, model_file(source)]))
        predictions = tqdm(predictor.each(labels), total=len(labels), unit='photo', disable=None)
        scores = [max(points(prediction.peak), LOWEST) for prediction in predictions]
        found = calibrate(scores, has_object, false_alarms, EVEN)
        if save:
            settings = StoredDecision(
                min_area=predictor.min_area,
                tile=predictor.tile,
                second_look=predictor.second_look,
                chosen_on=sorted(set(fingerprints(list(labels)))),
            )
            write_with_decision(source, save, calibrated(found, false_alarms) | settings)
        if any(has_object):
            write_curve(curve, scores, has_object, found)
    return found


def without_own_alarms(
    scores: Mapping[str, dict[str, float]], sets: Sets, decision: StoredDecision
) -> dict[str, dict[str, float]]:
    """A test's scores by set. One with photos that chose the threshold loses the measures that depend on it."""
    kept = dict(scores)
    for name, pairs in sets.items():
        if name in scores and (chose := seen_among(pairs, decision.get('chosen_on', ()))):
            logger.warning(
                f"{len(chose):,} of the {len(pairs):,} images of {name} chose the model's threshold "
                f'({name_some(pair.image for pair in chose)}), so its false alarms and finds are left out. '
                'To measure those, test on photos that `mmcos calibrate` did not see.'
            )
            kept[name] = {key: value for key, value in scores[name].items() if key not in _AT_THRESHOLD}
    return kept


def _labels(root: Path, empty: Sequence[str], seen: Sequence[str]) -> Labels:
    """From `val` where there is one beside a `test`, so that the test stays untouched."""
    if not (photos := list(filter(is_picture, data_files(root)))):
        raise MmcosError(f'{root} holds no photos.')
    if any(root.glob('.mmcos-unfinished-*')):
        logger.warning(
            f'The review of {root} is unfinished, so it holds the photos nearest the threshold, and the rates '
            'found here will not hold for others. Finish it with `mmcos review`, and calibrate again.'
        )
    data = DataFolder(root) if masks_among(photos) else None
    if data and empty:
        raise MmcosError(f'{root} has masks, which say what is empty. --empty is for photos with no masks.')
    splits = {split: data.sets(split) if data else _sorted(root, photos, split) for split in ('val', 'test')}
    val = all_pairs(splits['val'])
    split = 'val' if len(seen_among(val, seen)) < len(val) else 'test'
    if val and split == 'test':
        logger.warning('The model was trained on the val folder, so the test folder chooses the threshold.')
    skipped = set(trained_among(splits[split], seen))
    pairs = [pair for pair in all_pairs(splits[split]) if str(pair.image) not in skipped]
    if data:
        marks = list(parallel_map(lambda pair: bool(read_truth(pair).any()), pairs))
        if any(marks):  # it would refuse a set of only empty masks
            check_split(data, split)
    else:
        marks = _outside_empty_folders(root, [pair.image for pair in pairs], empty)
    for mark, kind in ((False, 'Empty'), (True, 'With an object')):
        if folders := Counter(pair.image.parent for pair, has in zip(pairs, marks) if has == mark):
            logger.info(f'{kind}: {folders.total():,} photos of {name_some(folders)}.')
    places = (_place(root, pair.image) for pair in pairs)
    if tested := sum(split_of(*place) == 'test' for place in places):
        logger.warning(
            f'{tested:,} of these photos lie in a test folder. As they choose the threshold, they can no longer '
            'test its false alarms and finds. To keep them for that, calibrate on other photos, such as a val folder.'
        )
    return {pair.image: mark for pair, mark in zip(pairs, marks)}


def _sorted(root: Path, photos: Sequence[Path], split: str) -> Sets:
    """The photos with no masks that a split has, chosen as `DataFolder` chooses pairs.

    A folder is divided only if every photo lies in a split. Otherwise `test` is a name like any other.
    """
    splits = {photo: split_of(*photo.relative_to(root).parts[:-1]) for photo in photos}
    if None in splits.values():
        splits = dict.fromkeys(photos)
    present = set(splits.values())
    if split == 'val' and 'test' not in present:
        return {}
    wanted = (
        {split} if split == 'val' else next(({one} for one in ('test', 'val') if one in present), present)
    )
    return {'photos': [Pair(photo.name, photo, ()) for photo in photos if splits[photo] in wanted]}


def _place(root: Path, photo: Path) -> tuple[str, ...]:
    return folder_name(root), *photo.relative_to(root).parts[:-1]


def _outside_empty_folders(root: Path, photos: Sequence[Path], empty: Sequence[str]) -> list[bool]:
    places = [_place(root, photo) for photo in photos]
    if not empty and all(len(place) == 1 for place in places):
        logger.info(f'{root} has no masks and no folders, so all its photos are taken to be empty.')
        return [False] * len(photos)
    names, present = empty or [EMPTY], sorted({name for place in places for name in place[1:]})
    for name in names:
        if name.casefold() not in map(str.casefold, (folder_name(root), *present)):
            raise MmcosError(
                f'{root} has no masks, and no photos in a folder named {name!r}. Say which folder holds the '
                f'empty photos with --empty NAME; it has {name_some(present, 8) or "none"}.'
            )
    return [set(map(str.casefold, names)).isdisjoint(map(str.casefold, place)) for place in places]


def _check_copy(source: str | Path, path: Path) -> None:
    suffixes = ['.onnx'] if is_onnx(source) else ['.pth', '.safetensors']
    if path.suffix not in suffixes:
        raise MmcosError(f'{path} must end in {" or ".join(suffixes)}, to hold a copy of {source}.')
    if is_onnx(source):
        require('onnx', 'onnx')


def write_with_decision(source: str | Path, path: Path, decision: StoredDecision) -> None:
    """A copy of a model. That of a built-in one still leaves out the frozen backbone."""
    if is_onnx(source):
        import onnx

        model = onnx.load(model_file(source))
        (entry,) = (entry for entry in model.metadata_props if entry.key == METADATA_KEY)
        entry.value = json.dumps(json.loads(entry.value) | dict(decision=decision))
        with atomic_path(path) as partial:
            onnx.save(model, partial)
        return
    from safetensors.torch import save

    from mmcos.checkpoints.format import Checkpoint, read_checkpoint, record_of, write_checkpoint

    checkpoint = read_checkpoint(source, whole=False)
    record_of(checkpoint)['decision'] = decision
    meta, weights = checkpoint['meta'], checkpoint['state_dict']
    if path.suffix == '.pth':
        return write_checkpoint(Checkpoint(meta=meta, state_dict=weights), path)
    apart = {name: tensor.contiguous().clone() for name, tensor in weights.items()}
    with atomic_path(path) as partial:
        partial.write_bytes(save(apart, dict(meta=json.dumps(meta))))
