"""What is kept of a photo in order to know it again. It holds no brightness, colour or outline."""

import base64
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from mmcos.errors import MmcosError
from mmcos.folders.pairing import Pair, read_truth
from mmcos.imaging.decoding import read_header
from mmcos.imaging.reading import read_image
from mmcos.parallel import map_files

_HASH_LENGTH = 64  # characters
_SIDE = 64
_FREQUENCIES = 16  # each way, which gives 256 bits
# In grey levels. Fainter detail is none, and stronger counts no more, or the scene's edges would decide.
_FAINT, _STRONG = 0.25, 4


@dataclass(frozen=True)
class Look:
    hash: bytes  # the signs of the coarsest frequencies
    detail: bytes  # the sign of the finest twist in brightness, in each of 32 x 32 cells
    pixels: bytes  # a checksum
    format: bytes  # a checksum of the size, the file type and JPEG's quality
    place: bytes = b''  # the object's x, y and width, of 255; all 0 for an empty mask, and none for no mask
    # How sure each sign of `detail` is. That would show edges, so it is never stored.
    weights: bytes = field(default=b'', compare=False)

    @property
    def identity(self) -> bytes:
        """Equal for photos with the very same pixels. That is no guess, so their masks have no say."""
        return self.hash + self.pixels

    @property
    def is_empty(self) -> bool:
        return self.place == bytes(3)

    @property
    def fingerprint(self) -> str:
        return (
            self.hash.hex() + base64.b64encode(self.detail + self.pixels + self.format + self.place).decode()
        )

    @classmethod
    def of(cls, fingerprint: str) -> 'Look':
        """Checkpoint format 2 has only the hash."""
        code, rest = bytes.fromhex(fingerprint[:_HASH_LENGTH]), base64.b64decode(fingerprint[_HASH_LENGTH:])
        return cls(code, rest[:128], rest[128:132], rest[132:136], rest[136:])


# By the path, size and time of each file, since dividing, checkpoints and tests all ask.
_photos: dict[tuple[Path, int, int], Look] = {}
_places: dict[tuple[object, ...], bytes] = {}


def look_at(images: Sequence[Pair | str | Path], scribble: bool = False) -> list[Look]:
    looks = []
    for result in map_files(partial(_look, scribble=scribble), images, 'Finding copies'):
        if isinstance(result, MmcosError):
            raise result
        looks.append(result)
    return looks


def _look(image: Pair | str | Path, scribble: bool) -> Look:
    path = image.image if isinstance(image, Pair) else Path(image)
    if (key := _version(path)) not in _photos:
        _photos[key] = _look_at_photo(path)
    if not isinstance(image, Pair):
        return _photos[key]
    if (pair := (key, scribble, *map(_version, image.masks))) not in _places:
        _places[pair] = _place(read_truth(image, scribble) == 1)
    return replace(_photos[key], place=_places[pair])


def _version(path: Path) -> tuple[Path, int, int]:
    try:
        status = path.stat()
    except OSError as error:
        raise MmcosError(f'{path} cannot be read: {error.strerror}') from error
    return path.absolute(), status.st_size, status.st_mtime_ns


def _look_at_photo(path: Path) -> Look:
    grey = cv2.cvtColor(read_image(path, at_least=(2 * _SIDE, 2 * _SIDE)), cv2.COLOR_RGB2GRAY)
    small = cv2.resize(grey.astype(np.float32), (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    coarse = cv2.dct(small)[1 : _FREQUENCIES + 1, 1 : _FREQUENCIES + 1]
    twist = (small[::2, ::2] - small[1::2, ::2] - small[::2, 1::2] + small[1::2, 1::2]).ravel()
    digest = hashlib.shake_128(small.tobytes()).digest(4 + len(twist))
    # Flat cells get noise for a sign, or the signs would draw a silhouette.
    signs = np.where(np.abs(twist) > _FAINT, twist > 0, np.frombuffer(digest[4:], np.uint8) > 127)
    weights = (np.abs(twist) - _FAINT).clip(0, _STRONG) * (255 / _STRONG)
    code, detail = (np.packbits(bits).tobytes() for bits in (coarse > 0, signs))
    return Look(code, detail, digest[:4], _format(path), weights=weights.astype(np.uint8).tobytes())


def _format(path: Path) -> bytes:
    try:
        with Image.open(path) as image:
            saved: object = image.size, image.format, getattr(image, 'quantization', None)
    except OSError:  # a TIFF that Pillow does not know
        saved = read_header(path).stored_size
    return hashlib.shake_128(repr(saved).encode()).digest(4)


def _place(mask: np.ndarray) -> bytes:
    moments = cv2.moments(mask.view(np.uint8))
    area, (height, width) = moments['m00'], mask.shape
    if not area:
        return bytes(3)
    shares = moments['m10'] / area / width, moments['m01'] / area / height, (area / mask.size) ** 0.5
    return bytes(int(np.ceil(255 * share)) for share in shares)
