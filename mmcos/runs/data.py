"""The pairs of a run's loaders."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from pathlib import Path
from typing import TYPE_CHECKING

from mmcos.errors import MmcosError
from mmcos.folders import (
    DataFolder,
    Division,
    NoDataError,
    Pair,
    all_pairs,
    check_split,
    divide,
    trained_among,
)
from mmcos.runs.parts import parts_of
from mmcos.runs.spec import DATASET, RunSpec

if TYPE_CHECKING:
    from mmengine.config import ConfigDict

Divider = Callable[..., Division]  # takes the arguments of `divide`
_DIVIDING = ('val_fraction', 'val_seed', 'val_at_least')


class RunData:
    """Surveys and checks each folder once, and hands the datasets their pairs, so that they need not look again.

    The loaders that it returns are copies, since a config is stored and shared, and the paths are the user's.
    """

    def __init__(self) -> None:
        self._folders: dict[tuple[Path, str], DataFolder] = {}
        self._checked: set[tuple[DataFolder, str]] = set()

    def folder(self, root: str | Path, task: str = 'custom') -> DataFolder:
        if (key := (Path(root), task)) not in self._folders:
            self._folders[key] = DataFolder(root, task)
        return self._folders[key]

    def check(self, loader: 'ConfigDict') -> None:
        """Stop at a fault in a loader's files, before anything is built."""
        for dataset in parts_of(loader, DATASET):
            self.check_folder(self._folder_of(dataset), 'test' if dataset.get('split') == 'test' else 'train')

    def check_folder(self, folder: DataFolder, split: str) -> None:
        try:
            if (folder, split) not in self._checked:
                check_split(folder, split)
        except NoDataError as error:
            raise MmcosError(
                f'{error}\n  Name another folder with --data-root, or run `make demo`, which needs no data.'
            ) from error
        self._checked.add((folder, split))

    def for_training(
        self, training: 'ConfigDict', validation: 'ConfigDict | None', divider: Divider = divide
    ) -> tuple['ConfigDict', 'ConfigDict | None', list[str]]:
        """Both loaders, and the notices. Training holds out exactly what validates; with none, there is no loader."""
        training, validation = deepcopy(training), deepcopy(validation)
        sources = [one for one in parts_of(training, DATASET) if one.get('split', 'train') == 'train']
        slices = [one for one in parts_of(validation, DATASET) if one.get('split') == 'val']
        if len(sources) == len(slices) == 1:
            slices[0].update(data_root=sources[0]['data_root'], task=sources[0].get('task', 'custom'))
        validated = set(map(self._folder_of, slices))
        divisions: dict[DataFolder, Division] = {}
        for dataset, side in [*((one, 0) for one in sources), *((one, 1) for one in slices)]:
            if (folder := self._folder_of(dataset)) not in divisions:
                unused = {} if folder in validated else dict(val_fraction=0)
                divisions[folder] = divider(folder, **_dividing(dataset) | unused)
            dataset['sets'] = divisions[folder][side]
        for dataset in parts_of([training, validation], DATASET):
            if 'sets' not in dataset:
                self._give(dataset)
        is_empty = bool(slices) and not any(one['sets'] for one in parts_of(validation, DATASET))
        notices = [line for division in divisions.values() for line in division.notices]
        return training, None if is_empty else validation, notices

    def for_testing(self, loader: 'ConfigDict', seen: Sequence[str]) -> 'ConfigDict':
        """The loader, whose test sets leave out the images with these fingerprints."""
        loader = deepcopy(loader)
        for dataset in parts_of(loader, DATASET):
            self._give(dataset)
            dataset['leave_out'] = (
                trained_among(dataset['sets'], seen) if dataset.get('split') == 'test' else []
            )
        return loader

    def _folder_of(self, dataset: 'ConfigDict') -> DataFolder:
        return self.folder(dataset['data_root'], dataset.get('task', 'custom'))

    def _give(self, dataset: 'ConfigDict') -> None:
        folder, split = self._folder_of(dataset), dataset.get('split', 'train')
        dataset['sets'] = sets_of(folder, split, **_dividing(dataset))


def sets_of(folder: DataFolder, split: str, *dividing: float, **named: float) -> dict[str, list[Pair]]:
    """The pairs of 'train', 'val' or 'test'. The other arguments are those of `divide`."""
    if split not in ('train', 'val'):
        return folder.sets(split)
    division = divide(folder, *dividing, **named)  # type: ignore[arg-type]
    return division.val if split == 'val' else division.train


def pairs_in(loader: 'ConfigDict | None') -> list[Pair]:
    """Those that a loader of `RunData` yields."""
    datasets = [(one['sets'], set(one.get('leave_out', ()))) for one in parts_of(loader, DATASET)]
    return [pair for sets, out in datasets for pair in all_pairs(sets) if str(pair.image) not in out]


def describe_data(dataset: 'ConfigDict') -> str:
    """What a dataset of `RunData` holds and does, for the line that starts a run."""
    pairs, spec = pairs_in(dataset), RunSpec.of(dataset)
    real = any(pair.clean for pair in pairs)
    degradation = 'really degraded, with clean counterparts' if real else spec.name_degradation()
    depth = f', {spec.bits} bits deep' if spec.bits else ''
    return f'{len(pairs):,} pairs of {spec.data_root}: {spec.name_size()}, {degradation}{depth}'


def _dividing(dataset: 'ConfigDict') -> dict[str, float]:
    return {key: dataset[key] for key in _DIVIDING if key in dataset}
