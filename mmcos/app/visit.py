"""One browser tab's photo, its prediction and its files."""

import os
import shutil
from dataclasses import replace
from pathlib import Path
from secrets import token_hex
from tempfile import TemporaryDirectory

import numpy as np

from mmcos.errors import MmcosError
from mmcos.folders.results import picture_name
from mmcos.imaging.degradations import degrade, rng_for
from mmcos.imaging.reading import read_alpha, read_image
from mmcos.imaging.resizing import shrink
from mmcos.imaging.writing import write_image
from mmcos.inference import Predictor
from mmcos.inference.files import picture
from mmcos.inference.findings import of_photo
from mmcos.inference.prediction import Prediction
from mmcos.inference.tables import tabulate

_PREVIEW_SIDE = 1600
Degradations = tuple[tuple[str, str], ...]  # presets with their levels, in order


class Visit:
    """Its files lie under a name that nobody else can guess."""

    def __init__(self, upload: Path, root: Path) -> None:
        try:
            self._original, self._alpha = read_image(upload), read_alpha(upload)
            self._folder = root / token_hex(16)
            self._folder.mkdir()
            self._file = upload.replace(self._folder / f'upload{upload.suffix}')
        except MmcosError as error:
            raise MmcosError(str(error).replace(f'{upload.parent}{os.sep}', '')) from error
        finally:
            upload.unlink(missing_ok=True)
        self.name = upload.name
        self._drawn: list[Path] = []
        self.ran: tuple[Predictor, Degradations] | None = None

    def predict(
        self,
        predictor: Predictor,
        degradations: Degradations,
        threshold: float,
        min_area: int,
        outline: float | None,
    ) -> Prediction:
        """The network runs only for another model or degradation."""
        if self.ran != (predictor, degradations):
            bits = predictor.bits_for([self._file])
            photo = read_image(self._file, bits=bits) if bits else self._original
            for preset, level in degradations:
                photo = degrade(photo, preset, level, rng_for(preset, 0))
            self._prediction = predictor.infer([predictor.prepare(photo)], restore=True)[0]
            self._photo, self.ran = photo, (predictor, degradations)
        self._prediction = replace(self._prediction, threshold=threshold, min_area=min_area, outline=outline)
        return self._prediction

    def previews(self) -> dict[str, str]:
        """A file for each kind of picture, no larger than a screen needs."""
        folder = self._new_folder()
        files = {}
        for kind, pixels in self._pictures().items():
            files[kind] = str(folder / f'{kind}.png')
            write_image(files[kind], shrink(pixels, _PREVIEW_SIDE))
        return files

    def archive(self) -> str:
        """The last prediction at full size, in the files that `mmcos predict` writes."""
        stem = Path(self.name).stem
        pictures = {**self._pictures(), 'mask': self._picture('mask')}
        photo = pictures.pop('photo')
        if self.ran and self.ran[1]:
            pictures['degraded'] = photo
        with TemporaryDirectory(dir=self._folder) as name:
            for kind, pixels in pictures.items():
                write_image(Path(name, picture_name(stem, None if kind == 'map' else kind)), pixels)
            tabulate([(self.name, self.name, of_photo(self._prediction))], Path(name))
            return shutil.make_archive(str(self._new_folder() / f'{stem}_results'), 'zip', name)

    def close(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def _picture(self, kind: str | None) -> np.ndarray:
        return picture(kind, self._prediction, lambda: self._photo, lambda: self._alpha)

    def _pictures(self) -> dict[str, np.ndarray]:
        kinds = ['overlay', 'cutout'] + ['restored'] * (self._prediction.restored is not None)
        return {
            'photo': self._photo,
            'map': self._picture(None),
            **{kind: self._picture(kind) for kind in kinds},
        }

    def _new_folder(self) -> Path:
        """A new address, as browsers cache. The last few stay, because one may still be loading."""
        self._drawn.append(self._folder / token_hex(4))
        self._drawn[-1].mkdir()
        if len(self._drawn) > 3:
            shutil.rmtree(self._drawn.pop(0), ignore_errors=True)
        return self._drawn[-1]
