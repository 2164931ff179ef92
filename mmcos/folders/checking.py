"""Finding a dataset's faults before a run does."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mmcos.errors import MmcosError, name_some
from mmcos.folders.layouts import spare_mask_notices
from mmcos.folders.pairing import Pair, Pairing
from mmcos.imaging.decoding import Header, read_header
from mmcos.imaging.masks import mask_orientation, read_mask, read_scribble
from mmcos.imaging.reading import read_image

# The quick check decodes masks spread over each set until it has seen this many pixels in all.
_DECODED_PIXELS = 400_000_000
_DECODED_MASKS = 2000
_FAULTS_SHOWN = 10
_END_MARKS = {b'\xff\xd8': b'\xff\xd9', b'\x89P': b'IEND\xaeB`\x82'}


@dataclass(frozen=True)
class Headers:
    pixels: int
    unsure_of_rotation: bool  # the photo is rotated by EXIF, and its mask fits both frames
    fingerprint: tuple[int, int]  # equal for byte-identical images


def quick_check(sets: dict[str, Pairing], scribble: bool = False) -> list[str]:
    """Raise for the faults that would spoil a run, and return notices of those that would not.

    Every file's header and ending are read. Only a bounded sample of the masks is decoded.
    """
    faults = [orphan_fault(path) for pairing in sets.values() for path in pairing.orphans]
    seen: dict[Path, Headers] = {}
    for name, pairing in sets.items():
        sound = []
        for pair in pairing.pairs:
            try:
                seen[pair.image] = check_headers(pair)
                sound.append(pair)
            except MmcosError as error:
                faults.append(str(error))
        faults += _sample_masks(name, sound, seen, 1 / len(sets), scribble)
    if len(faults) == 1:
        raise MmcosError(faults[0])
    if faults:
        lines = [f'the data has {len(faults):,} faults (`mmcos check-data` lists them all):']
        raise MmcosError('\n  '.join(lines + faults[:_FAULTS_SHOWN]))
    notices = spare_mask_notices(sets) + rotation_notices(seen)
    if copies := identical_images(seen):
        notices.append(f'Identical images: {name_some(" = ".join(map(str, group)) for group in copies)}.')
    return notices


def check_headers(pair: Pair) -> Headers:
    """Raise if a file of the pair is unreadable, cut off, over the limit or of another size."""
    image, fingerprint = _whole_header(pair.image)
    mask, _ = _whole_header(pair.mask)
    mask_orientation(mask, image, pair.mask, pair.image)
    if pair.clean is not None and (size := _whole_header(pair.clean)[0].size) != image.size:
        raise MmcosError(
            f'{pair.clean} is {size[1]} x {size[0]}, but {pair.image} is {image.size[1]} x {image.size[0]}'
        )
    unsure = image.orientation != 1 and mask.orientation == 1 and image.size == image.stored_size
    return Headers(image.size[0] * image.size[1], unsure, fingerprint)


def read_foreground(pair: Pair, scribble: bool) -> np.ndarray:
    return read_scribble(pair.mask, pair.image) == 1 if scribble else read_mask(pair.mask, pair.image)


def orphan_fault(path: Path) -> str:
    return f'{path} has no mask; add one (all black if there is no object) or remove the image'


def no_foreground_fault(name: str, pairs: list[Pair]) -> str:
    return f'{name} has no foreground: every mask is empty ({name_some(pair.mask for pair in pairs)})'


def rotation_notices(seen: dict[Path, Headers]) -> list[str]:
    unsure = [path for path, headers in seen.items() if headers.unsure_of_rotation]
    message = 'These photos are turned by EXIF, and their masks are taken as drawn on the upright photo'
    return [f'{message}: {name_some(unsure)}.'] if unsure else []


def identical_images(seen: dict[Path, Headers]) -> list[list[Path]]:
    """Groups of byte-identical files. Only those with the same fingerprint are read in full."""
    suspects = _groups((headers.fingerprint, path) for path, headers in seen.items())
    return _groups((hashlib.sha256(path.read_bytes()).digest(), path) for group in suspects for path in group)


def _groups(items: Iterable[tuple[object, Path]]) -> list[list[Path]]:
    groups = defaultdict(list)
    for key, path in items:
        groups[key].append(path)
    return [group for group in groups.values() if len(group) > 1]


def _whole_header(path: Path) -> tuple[Header, tuple[int, int]]:
    header = read_header(path)
    with path.open('rb', buffering=0) as file:
        start = file.read(6)
        length = file.seek(0, 2)
        # The middle, because uncompressed frames of one camera share their length and their borders.
        file.seek(length // 2)
        middle = file.read(1024)
        file.seek(max(0, length - 64))
        end = file.read()
    if start.startswith(b'BM'):
        whole = int.from_bytes(start[2:], 'little') <= length
    else:
        whole = _END_MARKS.get(start[:2], b'') in end
    if not whole:
        # Cameras append data after a JPEG's end, so only decoding can tell.
        read_image(path, at_least=(1, 1))
    return header, (length, hash(middle + end))


def _sample_masks(
    name: str, pairs: list[Pair], seen: dict[Path, Headers], share: float, scribble: bool
) -> list[str]:
    faults: list[str] = []
    pixels, has_foreground = 0, False
    for count, index in enumerate(np.random.default_rng(0).permutation(len(pairs))):
        spent = pixels > share * _DECODED_PIXELS or count >= share * _DECODED_MASKS
        # Objects may be rare, so the search for the first one goes on past the budget.
        if spent and (has_foreground or faults):
            break
        pair = pairs[index]
        pixels += seen[pair.image].pixels
        try:
            has_foreground |= bool(read_foreground(pair, scribble).any())
        except MmcosError as error:
            faults.append(str(error))
    if pairs and not has_foreground and not faults:
        return [no_foreground_fault(name, pairs)]
    return sorted(faults)
