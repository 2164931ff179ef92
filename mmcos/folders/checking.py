"""Finding a dataset's faults before a run does."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from mmcos.errors import MmcosError, name_some
from mmcos.folders.benchmarks import TASKS
from mmcos.folders.content import spread
from mmcos.folders.layouts import DataFolder
from mmcos.folders.pairing import Pair, Pairing, read_truth
from mmcos.imaging.decoding import Header, read_header
from mmcos.imaging.mask_rule import border_share
from mmcos.imaging.masks import mask_orientation
from mmcos.imaging.reading import read_image
from mmcos.log import logger
from mmcos.parallel import map_files, parallel_map

# Before training, masks spread over each set are decoded until this many, or this many pixels, are seen.
_DECODED_PIXELS = 200_000_000
_DECODED_MASKS = 1000
_FAULTS_SHOWN = 10
_END_MARKS = {b'\xff\xd8': b'\xff\xd9', b'\x89P': b'IEND\xaeB`\x82'}
# Even large glass leaves more of the border free than this, in most images of a set.
_INVERTED_BORDER = 0.9


@dataclass(frozen=True)
class Measured:
    pair: Pair
    cover: float  # the foreground's share of the image
    border: float  # and of its outermost pixels


@dataclass
class Findings:
    faults: list[str] = field(default_factory=list)  # these stop a run
    notices: list[str] = field(default_factory=list)
    measured: list[Measured] = field(default_factory=list)


def check_split(data: DataFolder, split: str, *old: str) -> None:
    """Raise for the faults that would spoil a run on 'train' (with the user's 'val') or 'test'. Log the rest."""
    if old:
        data, split = DataFolder(data, split), old[0]
    parts = {part: data.pairings(part) for part in (('train', 'val') if split == 'train' else (split,))}
    lines = notices(data.root, data.task, split, parts[split]) + unused_notices(data)
    faults = []
    for part, sets in parts.items():
        for name, pairing in sets.items():
            findings = check_set(name, pairing, data.task, part, whole=part != 'train')
            faults += findings.faults
            lines += findings.notices
    if len(faults) == 1:
        raise MmcosError(faults[0])
    if faults:
        heading = f'the data has {len(faults):,} faults (`mmcos check-data` lists them all):'
        raise MmcosError('\n  '.join([heading, *faults[:_FAULTS_SHOWN]]))
    for line in dict.fromkeys(lines):
        logger.warning(line)


def notices(root: str | Path, task: str, split: str, sets: dict[str, Pairing]) -> list[str]:
    """What a user should know before comparing a score with a published one."""
    found = []
    if split == 'test' and (absent := [name for name in TASKS[task].test if name not in sets]):
        found.append(f'Test sets that are not in {root} are skipped: {", ".join(absent)}.')
    tasks = TASKS.values() if task == 'custom' else [TASKS[task]]
    for name, pairing in sets.items():
        sizes = sorted({counts[name] for known in tasks if name in (counts := getattr(known, split, {}))})
        if sizes and len(pairing.pairs) not in sizes:
            published = ' or '.join(f'{size:,}' for size in sizes)
            found.append(
                f'{name} has {len(pairing.pairs):,} {split} pairs; the published set has {published}.'
            )
    return found


def unused_notices(data: DataFolder) -> list[str]:
    counts = Counter(path.parent for path in data.unused_pictures())
    places = name_some((f'{count:,} in {folder}' for folder, count in counts.items()), 8)
    return [f'Neither training nor testing uses these pictures: {places}.'] if counts else []


def check_set(name: str, pairing: Pairing, task: str, split: str, whole: bool) -> Findings:
    """Read every header and file ending. Decode everything if `whole`, and else a sample of the masks."""
    found = Findings(faults=_orphan_faults(pairing))
    scribble = task == 'scribble' and split != 'test'
    sound, turned, pixels = [], [], 0
    for pair in pairing.pairs:
        try:
            image, unsure_of_rotation = _check_headers(pair)
        except MmcosError as error:
            found.faults.append(str(error))
            continue
        sound.append(pair)
        turned += [pair.image] * unsure_of_rotation
        pixels += image.size[0] * image.size[1]
    limit = len(sound) if whole else min(_DECODED_MASKS, 1 + _DECODED_PIXELS * len(sound) // (pixels or 1))
    sample = spread(sound, limit)
    # Objects may be rare, so the search for the first one goes on past the sample.
    for pairs in (sample, sorted(set(sound) - set(sample), key=lambda pair: pair.name)):
        for result in map_files(partial(_measure, scribble=scribble, whole=whole), pairs, name):
            if isinstance(result, MmcosError):
                found.faults.append(str(result))
            else:
                found.measured.append(result)
        if found.faults or any(item.cover for item in found.measured):
            break
    else:
        found.faults.append(_no_foreground_fault(name, split, sound))
    borders = [item.border for item in found.measured]
    if borders and task != 'glass' and np.median(borders) > _INVERTED_BORDER:
        found.faults.append(
            f'the masks of {name} ({split}) are inverted: most are white all round the border. '
            'Save objects as white on black.'
        )
    if pairing.spare_masks:
        found.notices.append(f'{name}: masks with no image are ignored: {name_some(pairing.spare_masks)}.')
    if turned:
        found.notices.append(
            'These photos are turned by EXIF, and their masks are taken as drawn on the upright photo: '
            f'{name_some(turned)}.'
        )
    return found


def object_sizes(pairs: Sequence[Pair], limit: int = 200) -> list[tuple[int, int, float]]:
    """Height, width and the objects' typical thickness in pixels, for the non-empty masks of a sample."""
    return [size for size in parallel_map(_object_size, spread(pairs, limit)) if size]


def _object_size(pair: Pair) -> tuple[int, int, float] | None:
    mask = np.pad(read_truth(pair), 1).astype(np.uint8)
    count, labels, boxes, _ = cv2.connectedComponentsWithStats(mask)
    if count == 1:
        return None
    inside, peaks = mask > 0, np.zeros(count, np.float32)
    np.maximum.at(peaks, labels[inside].astype(np.intp), cv2.distanceTransform(mask, cv2.DIST_L2, 5)[inside])
    # Stray specks beside a large object would decide the median.
    areas = boxes[1:, cv2.CC_STAT_AREA]
    peak = np.median(peaks[1:][areas >= areas.max() / 100])
    return mask.shape[0] - 2, mask.shape[1] - 2, float(2 * peak - 1)


def _orphan_faults(pairing: Pairing) -> list[str]:
    folders = defaultdict(list)
    for path in pairing.orphans:
        folders[path.parent].append(path)
    return [
        f'{name_some(paths)} {"has" if len(paths) == 1 else "have"} no mask; '
        'give each image one (all black if there is no object), or move it out'
        for paths in folders.values()
    ]


def _no_foreground_fault(name: str, split: str, pairs: list[Pair]) -> str:
    if masks := [path for pair in pairs for path in pair.masks]:
        return f'{name} ({split}) has no foreground: every mask is empty ({name_some(masks)})'
    return f'{name} ({split}) holds only good images. `mmcos prepare SRC DST` shares out those with defects.'


def _check_headers(pair: Pair) -> tuple[Header, bool]:
    """The image's header, and whether EXIF turns it while a mask fits both frames."""
    image, unsure = _whole_header(pair.image), False
    for path in pair.masks:
        mask = _whole_header(path)
        mask_orientation(mask, image, path, pair.image)
        unsure |= image.orientation != 1 and mask.orientation == 1 and image.size == image.stored_size
    if pair.clean is not None and (size := _whole_header(pair.clean).size) != image.size:
        raise MmcosError(
            f'{pair.clean} is {size[1]} x {size[0]}, but {pair.image} is {image.size[1]} x {image.size[0]}'
        )
    return image, unsure


def _whole_header(path: Path) -> Header:
    header = read_header(path)
    with path.open('rb', buffering=0) as file:
        start = file.read(6)
        length = file.seek(0, 2)
        file.seek(max(0, length - 64))
        end = file.read()
    if start.startswith(b'BM'):
        whole = int.from_bytes(start[2:], 'little') <= length
    else:
        whole = _END_MARKS.get(start[:2], b'') in end
    if not whole:
        # Cameras append data after a JPEG's end, so only decoding can tell.
        read_image(path, at_least=(1, 1))
    return header


def _measure(pair: Pair, scribble: bool, whole: bool) -> Measured:
    for path in filter(None, (pair.image, pair.clean) if whole else ()):
        read_image(path, at_least=(1, 1))  # a reduced JPEG is still read to its last byte
    mask = read_truth(pair, scribble, thorough=True) == 1
    return Measured(pair, np.count_nonzero(mask) / mask.size, border_share(mask))
