"""Finding the saved prediction for each mask, and scoring the files."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from mmcos.errors import MmcosError, name_some
from mmcos.folders.benchmarks import EMPTY_SCENE_PREFIX
from mmcos.folders.pairing import Pair, index, pair_files, read_truth
from mmcos.folders.walking import list_images
from mmcos.imaging.masks import read_mask
from mmcos.imaging.reading import read_map
from mmcos.log import logger, printable
from mmcos.parallel import parallel_map
from mmcos.scoring.maps import check_grey, check_range, check_upright, holds_labels
from mmcos.scoring.measures import ImageScore, resize_to, score_image

# What `mmcos predict` may write beside the map NAME.png, as NAME_mask.png and so on.
_EXTRAS = ('mask', 'overlay', 'cutout', 'restored')


class Sample(NamedTuple):
    name: str
    prediction: Path
    masks: tuple[Path, ...]
    photo: Path | None = None
    is_labels: bool = False  # Whether every level above zero is the object.

    def files(self) -> list[Path]:
        return [path for path in (self.prediction, *self.masks, self.photo) if path]

    def read_mask(self) -> np.ndarray:
        if self.photo:
            return read_truth(Pair(self.name, self.photo, self.masks))
        return np.logical_or.reduce([read_mask(path) for path in self.masks])

    def read_map(self, mask_shape: tuple[int, ...]) -> np.ndarray:
        """The uint8 probabilities, at the mask's size."""
        prediction = read_map(self.prediction)
        check_upright(self.prediction, prediction.shape, mask_shape)
        return resize_to((prediction > 0) * np.uint8(255) if self.is_labels else prediction, mask_shape)


def match_masks(prediction_dir: Path, mask_dir: Path) -> list[Sample]:
    """A sample for every mask in a folder."""
    if prediction_dir.resolve() == mask_dir.resolve():
        raise MmcosError(f'{mask_dir} is given for both the predictions and the masks')
    maps = _without_extras(list_images(prediction_dir, recursive=True))
    pairing = pair_files(index(prediction_dir, maps), index(mask_dir, list_images(mask_dir, recursive=True)))
    spare = pairing.spare_masks
    # COD10K's download keeps its empty scenes with the masks, and no published result includes them.
    if missing := [path for path in spare if not path.name.startswith(EMPTY_SCENE_PREFIX)]:
        raise _no_prediction(prediction_dir, missing)
    if not pairing.pairs:
        raise MmcosError(f'{mask_dir} holds no masks to score')
    if spare:
        logger.warning(f'COD10K-NonCAM masks with no prediction are left out: {len(spare):,}')
    samples = [Sample(pair.name, pair.image, pair.masks) for pair in pairing.pairs]
    return _inspect(prediction_dir, samples, maps)


def match_set(prediction_dir: Path, pairs: Sequence[Pair]) -> list[Sample]:
    """A sample for every pair of a dataset, in its order. A prediction has the name of its pair."""
    files = list_images(prediction_dir, recursive=True)
    predictions = index(prediction_dir, files)
    if twins := [paths for paths in predictions.values() if len(paths) > 1]:
        raise MmcosError(f'{name_some(twins[0])} share one name; keep one')
    if missing := [pair.image for pair in pairs if pair.name not in predictions]:
        raise _no_prediction(prediction_dir, missing)
    samples = [Sample(pair.name, predictions[pair.name][0], pair.masks, pair.image) for pair in pairs]
    return _inspect(prediction_dir, samples, _without_extras(files))


def score_samples(
    samples: Sequence[Sample], workers: int | None = None, label: str = ''
) -> Iterator[tuple[Sample, ImageScore]]:
    """Scores in the order of `samples`, with a progress bar on a terminal."""
    scores = parallel_map(_score, samples, workers)
    with tqdm(scores, printable(label), len(samples), leave=False, unit='image', disable=None) as progress:
        yield from progress


def _score(sample: Sample) -> tuple[Sample, ImageScore]:
    mask = sample.read_mask()
    return sample, score_image(sample.read_map(mask.shape), mask)


def _without_extras(files: Sequence[Path]) -> list[Path]:
    stems = {(path.parent, path.stem) for path in files}

    def is_extra(path: Path) -> bool:
        stem, _, ending = path.stem.rpartition('_')
        return ending in _EXTRAS and (path.parent, stem) in stems

    return [path for path in files if not is_extra(path)]


def _no_prediction(folder: Path, missing: Iterable[Path]) -> MmcosError:
    return MmcosError(
        f'{folder} has no prediction for {name_some(missing)}. If `mmcos test` wrote it, that leaves out '
        'images that the model was trained on; `mmcos test --keep-trained` scores them anyway.'
    )


def _inspect(folder: Path, samples: list[Sample], maps: Sequence[Path]) -> list[Sample]:
    """Name the maps that are not scored, and settle what the levels of the others mean."""
    used = {sample.prediction for sample in samples}
    if unused := [path for path in maps if path not in used]:
        logger.warning(f'predictions with no mask are ignored: {name_some(unused)}')
    scored = [sample.prediction for sample in samples]
    check_grey(scored[0])
    check_range(scored)
    if not holds_labels(scored):
        return samples
    if not any(sample.read_mask().any() for sample in samples):
        raise MmcosError(
            f'The maps in {folder} hold only zero and one dark level, and no mask has an object, so they could be '
            'labels or faint probabilities. Score them together with images that have an object.'
        )
    logger.info(f'The maps in {folder} hold only zero and one other level, so they are read as labels.')
    return [sample._replace(is_labels=True) for sample in samples]
