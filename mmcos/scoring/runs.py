"""The runs of a method, in the folders that a user names."""

from collections.abc import Sequence
from pathlib import Path

from mmcos.errors import MmcosError, name_some


def find_runs(folders: Sequence[Path]) -> list[Path]:
    """A folder of maps for each run. A work folder stands for its `maps`, or for those of its seeds."""
    runs: dict[Path, Path] = {}
    for run in (run for folder in folders for run in _runs_in(folder)):
        if run.resolve() in runs:
            raise MmcosError(f'{run} is given twice for one method, which would hide the spread of its runs.')
        runs[run.resolve()] = run
    return list(runs.values())


def _runs_in(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise MmcosError(f'{folder} is not a folder')
    own = folder / 'maps'
    seeds = sorted(path for path in folder.glob('seed_*') if path.is_dir() and path.name[5:].isdigit())
    if not seeds:
        return [own if own.is_dir() else folder]
    if own.is_dir():
        raise MmcosError(
            f'{folder} holds the maps of a single run, and seeds too. '
            f'Name each run that you mean, as in NAME={own} NAME={seeds[0]}.'
        )
    if unfinished := [seed for seed in seeds if not (seed / 'maps').is_dir()]:
        raise MmcosError(
            f'There is no maps folder in {name_some(unfinished)}. Run `mmcos train --seeds` again to finish, '
            'or name each finished run, as in NAME=RUN NAME=RUN.'
        )
    return [seed / 'maps' for seed in seeds]
