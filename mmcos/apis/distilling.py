"""Learning from a teacher: it labels the training photos, and any that have no masks, once before the run."""

from collections.abc import Iterable
from pathlib import Path

from mmengine.config import Config, ConfigDict
from tqdm import tqdm

import mmcos
from mmcos.apis.loading import model_file
from mmcos.errors import MmcosError, name_some
from mmcos.folders import DataFolder, NoDataError, Pair, all_pairs, fingerprints
from mmcos.folders.layouts import masks_among
from mmcos.folders.leaks import seen_among
from mmcos.folders.naming import split_of
from mmcos.folders.outputs import maker_of
from mmcos.folders.record import origin_of
from mmcos.folders.walking import data_files, is_picture
from mmcos.imaging.writing import write_image
from mmcos.log import logger
from mmcos.parallel import file_lock, parallel_map
from mmcos.runs import DATASET, RunData, pairs_in, parts_of


def teach(cfg: Config, training: ConfigDict, validation: ConfigDict | None, run_data: RunData) -> None:
    """Give the loader of `RunData` the maps of `cfg.teacher`, which are kept in the work folder."""
    if not cfg.get('teacher'):
        raise MmcosError('Photos with no masks need a model to label them: add --teacher MODEL.')
    if not (datasets := parts_of(training, DATASET)):
        raise MmcosError(f'A teacher needs a {DATASET} to train on.')
    given = cfg.get('unlabelled') or ()
    if given and any(pair.clean for pair in pairs_in(training)):
        raise MmcosError(
            'These pairs have clean counterparts and unlabelled photos have none, so those would teach the model '
            'not to restore. Leave --unlabelled out.'
        )
    sources = [*datasets, *parts_of(cfg.get('test_dataloader'), DATASET)]
    folders = [run_data.folder(one.data_root, one.get('task', 'custom')) for one in sources]
    scored = [*pairs_in(validation), *(pair for folder in set(folders) for pair in _test_pairs(folder))]
    extra = _new_photos([given] if isinstance(given, str) else given, pairs_in(training), scored)
    maps = _label(cfg, [*(pair.image for pair in pairs_in(training)), *extra])
    for dataset in datasets:
        dataset['teacher_maps'] = {str(pair.image): maps[pair.image] for pair in pairs_in(dataset)}
    datasets[0]['teacher_maps'].update({str(photo): maps[photo] for photo in extra})
    logger.info(
        f'It also learns from the maps of {cfg.teacher}, on those pairs and {len(extra):,} other photos.'
    )


def _test_pairs(folder: DataFolder) -> list[Pair]:
    try:
        return all_pairs(folder.sets('test'))
    except NoDataError:
        return []


def _new_photos(roots: Iterable[str], trained: list[Pair], scored: list[Pair]) -> list[Path]:
    """Without the pairs' own photos, those in a test folder, and copies of those that validate and test."""
    found: dict[Path, Path] = {}
    left_out: set[Path] = set()
    for root in map(Path, roots):
        if not (files := list(filter(is_picture, data_files(root)))):
            raise MmcosError(f'{root} holds no photos.')
        files = sorted(set(files) - masks_among(files))
        found |= {path.resolve(): path for path in files}
        left_out |= {path for path in files if split_of(*path.relative_to(root).parts[:-1]) == 'test'}
    for pair in trained:
        found.pop(pair.image.resolve(), None)
    if photos := [Pair(path.name, path, ()) for path in found.values()]:
        left_out |= {pair.image for pair in seen_among(photos, fingerprints([pair.image for pair in scored]))}
    if left_out:
        logger.warning(
            f'{len(left_out):,} unlabelled photos are left out, as they or their copies validate or test models: '
            f'{name_some(sorted(left_out))}.'
        )
    return [path for path in found.values() if path not in left_out]


def _label(cfg: Config, photos: list[Path]) -> dict[Path, str]:
    """Each photo's map, which is named by its content, so a later run goes on where this one stopped."""
    folder = Path(cfg.work_dir, f'teacher_{maker_of(model=model_file(cfg.teacher))}')
    folder.mkdir(parents=True, exist_ok=True)
    maps = {photo: folder / f'{origin}.png' for photo, origin in zip(photos, parallel_map(origin_of, photos))}
    with file_lock(folder / '.mmcos-lock'):  # one process labels, and the others then find nothing to do
        if missing := [photo for photo in photos if not maps[photo].exists()]:
            logger.info(f'{cfg.teacher} labels {len(missing):,} photos. This happens once.')
            teacher = mmcos.load(cfg.teacher, cfg.get('device'), cfg.get('fast', True))
            for photo, prediction in zip(tqdm(missing, unit='photo', disable=None), teacher.each(missing)):
                write_image(maps[photo], prediction.opacity)
    return {photo: str(path) for photo, path in maps.items()}
