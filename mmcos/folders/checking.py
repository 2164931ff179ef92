"""Finding a dataset's faults before a run does."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from mmcos.errors import MmcosError, name_some
from mmcos.folders.benchmarks import TASKS
from mmcos.folders.content import spread
from mmcos.folders.layouts import DataFolder
from mmcos.folders.measuring import Measured, inverted, measure
from mmcos.folders.pairing import Pair, Pairing
from mmcos.imaging.decoding import Header, read_header
from mmcos.imaging.masks import mask_orientation
from mmcos.imaging.reading import read_image
from mmcos.log import logger
from mmcos.parallel import map_files

# Before training, masks spread over each set are decoded until this many, or this many pixels, are seen.
_DECODED_PIXELS = 200_000_000
_DECODED_MASKS = 1000
_FAULTS_SHOWN = 10
_END_MARKS = {b'\xff\xd8': b'\xff\xd9', b'\x89P': b'IEND\xaeB`\x82'}
# A file of this name in a dataset's folder says that its masks are the right way round.
_NOT_INVERTED = 'white-is-object'


@dataclass
class Findings:
    faults: list[str] = field(default_factory=list)  # these stop a run
    notices: list[str] = field(default_factory=list)
    measured: list[Measured] = field(default_factory=list)


def check_split(data: DataFolder, split: str) -> None:
    """Raise for the faults that would spoil a run on 'train' (with the user's 'val') or 'test'. Log the rest."""
    parts = {part: data.pairings(part) for part in (('train', 'val') if split == 'train' else (split,))}
    lines = notices(data.root, data.task, split, parts[split]) + unused_notices(data)
    faults = []
    for part, sets in parts.items():
        for name, pairing in sets.items():
            findings = check_set(data, name, pairing, part, whole=part != 'train')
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


def check_set(data: DataFolder, name: str, pairing: Pairing, split: str, whole: bool) -> Findings:
    """Read every header and file ending. Decode everything if `whole`, and else a sample of the masks."""
    found = Findings(faults=_orphan_faults(pairing))
    scribble = data.has_scribbles(split)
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
        for result in map_files(partial(measure, scribble=scribble, whole=whole), pairs, name):
            if isinstance(result, MmcosError):
                found.faults.append(str(result))
            else:
                found.measured.append(result)
        if found.faults or any(item.cover for item in found.measured):
            break
    else:
        found.faults += [_no_foreground_fault(name, split, sound)] * bool(sound or not pairing.unchecked)
    suspects, most = inverted(found.measured)
    if suspects and data.task != 'glass' and not any(data.root.glob(f'{_NOT_INVERTED}*')):
        (found.faults if most else found.notices).append(
            f'{name} ({split}): {len(suspects):,} of {len(found.measured):,} masks look inverted, as they are white '
            f'round the border: {name_some(pair.masks[0] for pair in suspects)}. Save objects as white on black. '
            f'If they are right, put an empty file named {_NOT_INVERTED} in {data.root}.'
        )
    if pairing.spare_masks:
        found.notices.append(f'{name}: masks with no image are ignored: {name_some(pairing.spare_masks)}.')
    if turned:
        found.notices.append(
            'These photos are turned by EXIF, and their masks are taken as drawn on the upright photo: '
            f'{name_some(turned)}.'
        )
    return found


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
    if not whole or header.pages > 1:
        # Cameras append data after a JPEG's end, so only decoding can tell. It also refuses a stack.
        read_image(path, at_least=(1, 1))
    return header
