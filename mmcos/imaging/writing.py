"""Saving pictures, whole or not at all."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from mmcos.errors import MmcosError
from mmcos.files import atomic_path
from mmcos.imaging import decoding  # noqa: F401  (it registers HEIC with Pillow)
from mmcos.imaging.orientation import ORIENTATION_TAG, upright

# OpenCV's defaults are already its fastest PNG, and lossless WebP.
_OPTIONS: dict[str, list[int]] = {
    '.png': [],
    '.jpg': [cv2.IMWRITE_JPEG_QUALITY, 95],
    '.jpeg': [cv2.IMWRITE_JPEG_QUALITY, 95],
    '.bmp': [],
    '.tif': [],
    '.tiff': [],
    '.webp': [],
}
_PHOTO_OPTIONS: dict[str, dict[str, object]] = {
    'JPEG': {'quality': 95, 'subsampling': '4:4:4'},
    'AVIF': {'quality': 95, 'subsampling': '4:4:4'},
    'HEIF': {'quality': 95, 'chroma': 444},
    'PNG': {'compress_level': 1},
    'WEBP': {'lossless': True},
}


def write_image(path: str | Path, array: np.ndarray) -> None:
    """Save uint8 grey, RGB or RGBA, or a boolean mask as 0/255, in the format of the extension."""
    suffix = Path(path).suffix.lower()
    if suffix not in _OPTIONS:
        raise MmcosError(f'cannot write {path}: use one of {" ".join(_OPTIONS)}')
    if array.dtype == bool:
        array = array.astype(np.uint8) * np.uint8(255)
    if array.dtype != np.uint8:
        raise TypeError(f'expected uint8 or bool pixels, not {array.dtype}')
    if array.ndim == 3 and array.shape[2] > 1:
        array = cv2.cvtColor(array, cv2.COLOR_RGB2BGR if array.shape[2] == 3 else cv2.COLOR_RGBA2BGRA)
    # Encoded in memory, because `imwrite` hides a full disk and mangles some paths.
    encoded, data = cv2.imencode(suffix, array, _OPTIONS[suffix])
    if not encoded:
        raise MmcosError(f'cannot write {path}: {suffix} cannot hold {array.shape[1]} x {array.shape[0]} px')
    with atomic_path(path) as partial:
        partial.write_bytes(data.tobytes())


def write_photo(path: Path, image: np.ndarray, orientation: int) -> None:
    """Save upright RGB in any readable format, stored turned as the EXIF `orientation` says.

    A copy that is stored like its source still fits a mask that was drawn on the stored pixels.
    """
    photo = Image.fromarray(upright(image, {6: 8, 8: 6}.get(orientation, orientation)))
    kind = Image.registered_extensions()[path.suffix.lower()]
    options = dict(_PHOTO_OPTIONS.get(kind, {}))
    if orientation != 1:
        exif = Image.Exif()
        exif[ORIENTATION_TAG] = orientation
        options['exif'] = exif.tobytes()
    with atomic_path(path) as partial:
        photo.save(partial, kind, **options)
