"""Write a degraded copy of a dataset, or of a plain folder of photos."""

import json
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from mmcos.errors import MmcosError
from mmcos.files import atomic_path
from mmcos.folders.discovery import CLEAN_FOLDER, IMAGE_FOLDER, MASK_FOLDER, SCRIBBLE_FOLDER, subfolders
from mmcos.folders.pairing import is_hidden, list_images, pair_folders
from mmcos.imaging.decoding import read_header
from mmcos.imaging.degradations import check_names, degrade, rng_for
from mmcos.imaging.reading import read_image
from mmcos.imaging.writing import write_photo
from mmcos.parallel import map_files

RECORD = '.mmcos-degrade.json'
_LABELS = re.compile(f'{MASK_FOLDER.pattern}|{SCRIBBLE_FOLDER.pattern}|gt_.*|edges?', re.I)


@dataclass(frozen=True)
class Summary:
    degraded: int
    copied: int
    faults: list[str]  # images that could not be read, and so are missing from the copy


def degrade_folder(
    source: str | Path, target: str | Path, preset: str, level: str = 'medium', seed: int = 0
) -> Summary:
    """Mirror `source` in `target`, with its photos degraded and every other file copied as it is."""
    source, target = Path(source), Path(target)
    check_names(preset, level)
    if not source.is_dir():
        raise MmcosError(f'{source} is not a folder')
    record = json.dumps({'source': str(source.resolve()), 'preset': preset, 'level': level, 'seed': seed})
    _check_target(source, target, record)
    files = dict(_plan(source, holds_photos=True, has_mask_folder=False, above=()))
    if not any(files.values()):
        raise MmcosError(f'{source} holds no photos to degrade')
    with atomic_path(target / RECORD) as partial:
        partial.write_text(record)

    def write(path: Path) -> None:
        copy = target / path.relative_to(source)
        if files[path]:
            image = degrade(read_image(path), preset, level, rng_for(path.stem, seed))
            write_photo(copy, image, read_header(path).orientation)
        else:
            with atomic_path(copy) as partial:
                shutil.copyfile(path, partial)

    faults = [str(error) for error in map_files(write, list(files), preset) if error is not None]
    photos = sum(files.values())
    return Summary(photos - len(faults), len(files) - photos, faults)


def _check_target(source: Path, target: Path, record: str) -> None:
    if source.resolve().is_relative_to(target.resolve()) or target.resolve().is_relative_to(source.resolve()):
        raise MmcosError(f'{target} overlaps the source {source}; name a folder outside it')
    if not target.exists() or (target.is_dir() and all(is_hidden(path.name) for path in target.iterdir())):
        return
    # Only the same command may write there again, so that a stopped run can be repeated.
    if not (target / RECORD).is_file() or (target / RECORD).read_text() != record:
        raise MmcosError(f'{target} is not empty, and is not a copy with these settings; name a new folder')


def _plan(
    folder: Path, holds_photos: bool, has_mask_folder: bool, above: tuple[Path, ...]
) -> Iterator[tuple[Path, bool]]:
    """Every file below a folder, and whether it is a photo to degrade."""
    children = subfolders(folder)
    has_image_folder = any(IMAGE_FOLDER.fullmatch(child.name) for child in children)
    photos: set[Path] = set()
    if holds_photos and has_mask_folder:
        photos = set(list_images(folder))
    elif holds_photos:
        mixed = pair_folders(folder, folder)
        photos = {*mixed.orphans, *(pair.image for pair in mixed.pairs)}
    for path in sorted(folder.iterdir()):
        if path in photos or (path.is_file() and not is_hidden(path.name)):
            yield path, path in photos

    above = (*above, folder.resolve())
    is_set = has_image_folder and any(_LABELS.fullmatch(child.name) for child in children)
    for child in children:
        if child.resolve() in above:
            continue
        if IMAGE_FOLDER.fullmatch(child.name):
            inside = True
        elif _LABELS.fullmatch(child.name) or (has_image_folder and CLEAN_FOLDER.fullmatch(child.name)):
            inside = False
        else:
            # Whatever else lies beside a set's images and masks (depth, instances) describes them.
            inside = holds_photos and not is_set
        yield from _plan(child, inside, has_mask_folder or is_set, above)
