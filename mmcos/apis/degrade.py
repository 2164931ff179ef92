"""Write a degraded copy of a dataset, or of a plain folder of photos."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from mmcos.errors import MmcosError, name_some
from mmcos.files import atomic_path
from mmcos.folders.content import looks_like_mask
from mmcos.folders.discovery import Survey
from mmcos.folders.outputs import guard, guard_inputs, maker_of
from mmcos.folders.record import read_record
from mmcos.folders.walking import data_files, is_picture
from mmcos.imaging.decoding import read_header
from mmcos.imaging.degradations import check_names, degrade, rng_for
from mmcos.imaging.reading import find_bits, read_image
from mmcos.imaging.writing import write_photo
from mmcos.log import logger
from mmcos.parallel import map_files


@dataclass(frozen=True)
class Summary:
    degraded: int
    copied: int
    faults: list[str]  # files that could not be read


def degrade_folder(
    source: str | Path, target: str | Path, preset: str, level: str = 'medium', seed: int = 0
) -> Summary:
    """Mirror `source` in `target`, with its photos degraded and every other file copied as it is."""
    source, target = Path(source), Path(target)
    check_names(preset, level)
    files = data_files(source)
    maker = maker_of(source=str(source.resolve()), preset=preset, level=level, seed=seed)
    _check_target(source, target, maker)
    photos = _photos(source, files)
    if not photos:
        raise MmcosError(f'{source} holds no photos to degrade')
    planned = {target / path.relative_to(source): path for path in files}
    bits = find_bits(photos)

    def write(copy: Path) -> None:
        if (path := planned[copy]) in photos:
            image = degrade(read_image(path, bits=bits), preset, level, rng_for(path.stem, seed))
            write_photo(copy, image, read_header(path).orientation)
        else:
            with atomic_path(copy) as partial:
                shutil.copyfile(path, partial)

    with guard(target, planned, [source, *files], maker, is_data=True):
        errors = list(map_files(write, list(planned), preset))
    faults = {path: str(error) for path, error in zip(files, errors) if error}
    done = set(files) - set(faults)
    return Summary(len(done & photos), len(done - photos), list(faults.values()))


def _check_target(source: Path, target: Path, maker: str) -> None:
    """A dataset is used as a whole, so only the same command may write there again."""
    guard_inputs([target / 'copy'], [source])
    is_repeat = any(entries[-1].maker == maker for entries in read_record(target).values())
    if target.is_dir() and data_files(target) and not is_repeat:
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
