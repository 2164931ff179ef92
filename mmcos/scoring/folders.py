"""Finding the saved prediction for each mask, and scoring the files."""

import sys
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from mmcos.errors import MmcosError, name_some
from mmcos.folders.pairing import Pair, pair_folders, read_truth
from mmcos.folders.walking import list_images
from mmcos.imaging.masks import read_mask
from mmcos.imaging.reading import read_map
from mmcos.log import printable
from mmcos.parallel import parallel_map
from mmcos.scoring.measures import ImageScore, score_image

Notify = Callable[[str], None]


class Sample(NamedTuple):
    name: str
    prediction: Path
    masks: tuple[Path, ...]
    photo: Path | None = None

    def read_mask(self) -> np.ndarray:
        if self.photo:
            return read_truth(Pair(self.name, self.photo, self.masks))
        return np.logical_or.reduce([read_mask(path) for path in self.masks])


def print_notice(message: str) -> None:
    tqdm.write(f'note: {printable(message)}', file=sys.stderr)


def match_masks(prediction_dir: Path, mask_dir: Path, notify: Notify = print_notice) -> list[Sample]:
    """A sample for every mask in a folder."""
    if prediction_dir.resolve() == mask_dir.resolve():
        raise MmcosError(f'{mask_dir} is given for both the predictions and the masks')
    pairing = pair_folders(prediction_dir, mask_dir, recursive=True)
    # COD10K's download keeps its empty scenes with the masks, and no published result includes them.
    missing = [path for path in pairing.spare_masks if not path.name.startswith('COD10K-NonCAM-')]
    if missing:
        raise MmcosError(f'{prediction_dir} has no prediction for {name_some(missing)}')
    if not pairing.pairs:
        raise MmcosError(f'{mask_dir} holds no masks to score')
    if pairing.spare_masks:
        notify(f'COD10K-NonCAM masks with no prediction are left out: {len(pairing.spare_masks):,}')
    if pairing.orphans:
        notify(f'predictions with no mask are ignored: {name_some(pairing.orphans)}')
    return [Sample(pair.name, pair.image, pair.masks) for pair in pairing.pairs]


def match_set(prediction_dir: Path, pairs: Sequence[Pair], notify: Notify = print_notice) -> list[Sample]:
    """A sample for every pair of a dataset, in its order. A prediction has the name of its pair."""
    predictions: dict[str, Path] = {}
    for path in list_images(prediction_dir, recursive=True):
        name = unicodedata.normalize('NFC', path.relative_to(prediction_dir).with_suffix('').as_posix())
        if predictions.setdefault(name, path) != path:
            raise MmcosError(f'{predictions[name]} and {path} share one name; keep one')
    if missing := [pair.image for pair in pairs if pair.name not in predictions]:
        raise MmcosError(f'{prediction_dir} has no prediction for {name_some(missing)}')
    samples = [Sample(pair.name, predictions.pop(pair.name), pair.masks, pair.image) for pair in pairs]
    if predictions:
        notify(f'predictions with no mask are ignored: {name_some(predictions.values())}')
    return samples


def score_samples(
    samples: Sequence[Sample], workers: int | None = None, label: str = '', notify: Notify = print_notice
) -> Iterator[tuple[Sample, ImageScore]]:
    """Scores in the order of `samples`, with a progress bar on a terminal."""
    turned, any_positive = [], False
    scores = parallel_map(_score, samples, workers)
    with tqdm(scores, printable(label), len(samples), leave=False, unit='image', disable=None) as progress:
        for sample, score, is_turned in progress:
            any_positive |= score.predicted_share > 0
            if is_turned:
                turned.append(sample.prediction)
            yield sample, score
    if turned:
        notify(
            f"resized, but may be rotated, since width and height are the mask's swapped: {name_some(turned)}"
        )
    if samples and not any_positive:
        notify(
            f'no map in {samples[0].prediction.parent} reaches 128, which is probability 0.5; '
            'if these are 0/1 labels, save them as 0/255'
        )


def _score(sample: Sample) -> tuple[Sample, ImageScore, bool]:
    prediction, mask = read_map(sample.prediction), sample.read_mask()
    return sample, score_image(prediction, mask), mask.shape != prediction.shape == mask.shape[::-1]
