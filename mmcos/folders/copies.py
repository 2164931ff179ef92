"""Finding a picture again after it was renamed, resized or saved anew."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

from mmcos.errors import MmcosError
from mmcos.folders.pairing import Pair
from mmcos.imaging.reading import read_image
from mmcos.parallel import map_files

_SIDE = 64
_FREQUENCIES = 16  # each way, which gives 256 bits
_MAX_DISTANCE = 20  # bits
_ONES = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1).sum(axis=1, dtype=np.uint8)
_cache: dict[tuple[Path, int, int], str] = {}


def fingerprints(paths: Sequence[Pair | str | Path]) -> list[str]:
    """A perceptual hash of each image. It keeps 256 signs, and no brightness or colour, so it can be shared."""
    keys = [_key(path.image if isinstance(path, Pair) else Path(path)) for path in paths]
    new = [key for key in dict.fromkeys(keys) if key not in _cache]
    for key, result in zip(new, list(map_files(_fingerprint, [key[0] for key in new], 'Finding copies'))):
        if isinstance(result, MmcosError):
            raise result
        _cache[key] = result
    return [_cache[key] for key in keys]


def hashes(paths: Sequence[str | Path]) -> list[str]:
    """What checkpoint format 2 stored of each image."""
    return fingerprints(paths)


def copy_groups(fingerprints: Sequence[str]) -> list[int]:
    """A number for each image, which it shares with its copies and with theirs."""
    distinct, places = np.unique(np.array(fingerprints, str), return_inverse=True)
    return linked_groups(len(distinct), _near_pairs(distinct.tolist()))[places].tolist()


def linked_groups(count: int, links: Iterable[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """For each index, the lowest that a chain of links ties it to.

    The links come in batches, since all those among one camera's frames may not fit in memory.
    """
    groups = np.arange(count)
    for first, second in links:
        while (apart := groups[first] != groups[second]).any():
            ends = groups[first[apart]], groups[second[apart]]
            np.minimum.at(groups, np.maximum(*ends), np.minimum(*ends))
            while (groups != groups[groups]).any():
                groups = groups[groups]
    return groups


def known_copies(known: Sequence[str], queries: Sequence[str]) -> list[bool]:
    """Whether each query is a copy of a known image."""
    found = set(known)
    distinct = [*found, *(set(queries) - found)]
    count = len(found)
    for pairs in _near_pairs(distinct):
        low, high = np.sort(pairs, axis=0)
        found.update(distinct[index] for index in high[low < count])
    return [query in found for query in queries]


def _key(path: Path) -> tuple[Path, int, int]:
    try:
        status = path.stat()
    except OSError as error:
        raise MmcosError(f'{path} cannot be read: {error.strerror}') from error
    return path.absolute(), status.st_size, status.st_mtime_ns


def _fingerprint(path: Path) -> str:
    grey = cv2.cvtColor(read_image(path, at_least=(2 * _SIDE, 2 * _SIDE)), cv2.COLOR_RGB2GRAY)
    small = cv2.resize(grey.astype(np.float32), (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    return np.packbits(cv2.dct(small)[1 : _FREQUENCIES + 1, 1 : _FREQUENCIES + 1] > 0).tobytes().hex()


def _near_pairs(fingerprints: Sequence[str]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The indices of all close fingerprints, in batches and with repeats.

    Cut into one piece more than the bits that may differ, two close ones have an equal piece. So only
    neighbours in the order of each piece are compared, and not all pairs.
    """
    codes = np.frombuffer(bytes.fromhex(''.join(fingerprints)), np.uint8).reshape(-1, _FREQUENCIES**2 // 8)
    bits, pieces = np.unpackbits(codes, axis=1), _MAX_DISTANCE + 1
    for piece in (bits[:, start::pieces] for start in range(pieces)):
        values = piece @ (1 << np.arange(piece.shape[1]))
        order = np.argsort(values)
        values = np.append(values[order], -1)
        starts, gap = np.arange(len(order)), 1
        while len(starts := starts[values[starts] == values[starts + gap]]):
            first, second = order[starts], order[starts + gap]
            close = _ONES[codes[first] ^ codes[second]].sum(axis=1) <= _MAX_DISTANCE
            yield first[close], second[close]
            gap += 1
