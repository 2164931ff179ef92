"""The dataset that a review fills. A pair's name ends in a digest of its photo, which is how it is known again."""

import shutil
from pathlib import Path

import numpy as np

from mmcos.errors import MmcosError
from mmcos.files import atomic_path
from mmcos.folders.outputs import guard_inputs
from mmcos.folders.provenance import Provenance, note_provenance
from mmcos.folders.record import origin_of, place_of
from mmcos.folders.walking import data_files, is_picture
from mmcos.imaging.writing import write_image

_KEY_LENGTH, _STEM_LENGTH = 12, 55  # in characters, which may take four of a name's 255 bytes each


def key_of(photo: Path) -> str:
    return origin_of(photo)[:_KEY_LENGTH]


class Dataset:
    """New, or from an earlier review, or from `mmcos prepare`, whose training set then grows."""

    def __init__(self, root: Path, photos: Path) -> None:
        self.root, self._unfinished = root, root / f'.mmcos-unfinished-{place_of(photos)}'
        place = root / 'train' if (root / 'train/images').is_dir() else root
        self._images, self._masks = place / 'images', place / 'masks'
        guard_inputs([self._images / 'any'], [photos])
        if photos.resolve().is_relative_to(root.resolve()):
            raise MmcosError(f'{photos} lies in {root}. Name a folder outside it for --out.')
        pictures = filter(is_picture, data_files(root) if root.exists() else ())
        held = [path for path in pictures if 'masks' not in path.relative_to(root).parts]
        # In any other layout, training would not find the new pairs.
        if held and not (self._masks.is_dir() and any(path.parent == self._images for path in held)):
            raise MmcosError(
                f'{root} holds pictures, but not as pairs in images and masks. Name a new folder for --out.'
            )
        self.keys = {path.stem[-_KEY_LENGTH:] for path in held}

    def add(self, key: str, photo: Path, name: str, mask: np.ndarray, drawn_by: str) -> None:
        """The photo comes last: a kill then leaves at most a spare mask, which training passes over."""
        if key_of(photo) != key:
            raise MmcosError(f'{photo} has changed since it was shown. Skip it.')
        image, mask_file = self._pair(key, photo)
        note_provenance(self.root, image, Provenance(drawn_by, True, name))
        write_image(mask_file, mask)
        with atomic_path(image, durable=True) as partial:
            shutil.copyfile(photo, partial)
        self.keys.add(key)

    def remove(self, key: str, photo: Path) -> None:
        for file in self._pair(key, photo):
            file.unlink(missing_ok=True)
        self.keys.discard(key)

    def mark(self, unfinished: bool) -> None:
        """For `calibrate`: the pairs of an unfinished review are no fair sample of its folder."""
        if unfinished:
            self._unfinished.touch()
        else:
            self._unfinished.unlink(missing_ok=True)

    def _pair(self, key: str, photo: Path) -> tuple[Path, Path]:
        name = f'{photo.stem[:_STEM_LENGTH]}-{key}'
        return self._images / (name + photo.suffix), self._masks / f'{name}.png'
