"""Write a degraded copy of a dataset, or of a plain folder of photos."""

import filecmp
import json
import shutil
from dataclasses import dataclass
from pathlib import Path

from mmcos.errors import MmcosError, name_some
from mmcos.files import atomic_path
from mmcos.folders.content import looks_like_mask
from mmcos.folders.discovery import Survey
from mmcos.folders.outputs import guard_inputs
from mmcos.folders.walking import data_files, is_picture
from mmcos.imaging.decoding import read_header
from mmcos.imaging.degradations import check_names, degrade, rng_for
from mmcos.imaging.reading import read_image
from mmcos.imaging.writing import write_photo
from mmcos.log import logger
from mmcos.parallel import map_files

RECORD = '.mmcos-degrade.json'


@dataclass(frozen=True)
class Summary:
    degraded: int
    copied: int
    faults: list[str]  # files that could not be read, or whose place is taken


def degrade_folder(
    source: str | Path, target: str | Path, preset: str, level: str = 'medium', seed: int = 0
) -> Summary:
    """Mirror `source` in `target`, with its photos degraded and every other file copied as it is."""
    source, target = Path(source), Path(target)
    check_names(preset, level)
    files = data_files(source)
    record = json.dumps({'source': str(source.resolve()), 'preset': preset, 'level': level, 'seed': seed})
    _check_target(source, target, record)
    photos = _photos(source, files)
    if not photos:
        raise MmcosError(f'{source} holds no photos to degrade')
    copies = {path: target / path.relative_to(source) for path in files}
    planned = {copy: path for path, copy in copies.items()}
    guard_inputs(planned, [source, *files])
    with atomic_path(target / RECORD) as partial:
        partial.write_text(record)

    def write(path: Path) -> None:
        with atomic_path(copy := copies[path]) as partial:
            if path in photos:
                image = degrade(read_image(path), preset, level, rng_for(path.stem, seed))
                write_photo(partial, image, read_header(path).orientation)
            else:
                shutil.copyfile(path, partial)
            # A repeat writes the same bytes, so it needs no ledger, which would hide the copy from training.
            if copy.exists() and not filecmp.cmp(partial, copy, shallow=False):
                raise MmcosError(f'{copy} or its source has changed since it was written; it is kept')

    faults = {path: str(error) for path, error in zip(files, list(map_files(write, files, preset))) if error}
    done = set(files) - set(faults)
    return Summary(len(done & photos), len(done - photos), list(faults.values()))


def _check_target(source: Path, target: Path, record: str) -> None:
    guard_inputs([target / RECORD], [source])
    if not target.exists() or (target.is_dir() and not data_files(target)):
        return
    # Only the same command may write there again, so that a stopped run can be repeated.
    if not (target / RECORD).is_file() or (target / RECORD).read_text() != record:
        raise MmcosError(f'{target} is not empty, and is not a copy with these settings; name a new folder')


def _photos(root: Path, files: list[Path]) -> set[Path]:
    """The images of every set, and any other picture that neither describes one nor looks like a mask."""
    survey = Survey(root, files)
    sets = [source for source in survey.sources if source.masks]
    pairs = [pair for source in sets for pair in source.pairing.pairs]
    photos = {pair.image for pair in pairs}
    known = photos.union(*(pair.masks for pair in pairs))
    known.update(path for source in sets for folder in source.companions for path in survey.below[folder])
    others = [path for path in files if is_picture(path) and path not in known]
    # A picture that cannot be read counts as a photo, so that it is named when its turn comes.
    verdicts = list(map_files(looks_like_mask, others, 'Finding masks'))
    if masks := [path for path, verdict in zip(others, verdicts) if verdict is True]:
        logger.warning(f'These look like masks, and are copied as they are: {name_some(masks)}.')
    return photos | set(others) - set(masks)
