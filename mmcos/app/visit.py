"""One browser tab's photo and its prediction. They are kept in memory alone."""

import io
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from typing import TypeVar
from zipfile import ZipFile

import numpy as np

from mmcos.errors import MmcosError
from mmcos.folders.results import picture_name
from mmcos.imaging.degradations import degrade, rng_for
from mmcos.imaging.reading import read_alpha, read_image
from mmcos.imaging.writing import write_image
from mmcos.inference import Predictor
from mmcos.inference.files import picture
from mmcos.inference.findings import of_photo
from mmcos.inference.prediction import Prediction
from mmcos.inference.tables import tabulate

Degradations = Mapping[str, str]  # presets with their levels, in order
Pixels = TypeVar('Pixels')


class Visit:
    def __init__(self, name: str, data: bytes) -> None:
        self.name, self._data = re.sub(r'[\x00-\x1f/\\:*?"<>|]', '_', name), data
        self._ran: tuple[Predictor, Degradations] | None = None
        self.in_use = Lock()  # a call that was cut off may still be running
        self.photo = self._read(read_image)
        self._alpha = self._read(read_alpha)

    def predict(
        self,
        predictor: Predictor,
        turn: Lock,
        degradations: Degradations,
        threshold: float,
        min_area: int,
        outline: float | None,
    ) -> Prediction:
        """The network runs only for another model or degradation, and only with the `turn`."""
        if self._ran != (predictor, degradations):
            photo = self._read(lambda file: read_image(file, bits=predictor.bits_for([file])))
            for preset, level in degradations.items():
                photo = degrade(photo, preset, level, rng_for(preset, 0))
            with turn:
                self._passed = predictor.infer([predictor.prepare(photo)], restore=True)[0]
            self.photo, self._ran = photo, (predictor, degradations)
        self._prediction = replace(self._passed, threshold=threshold, min_area=min_area, outline=outline)
        return self._prediction

    def picture(self, kind: str) -> np.ndarray:
        return picture(
            None if kind == 'map' else kind, self._prediction, lambda: self.photo, lambda: self._alpha
        )

    def archive(self, settings: Mapping[str, object]) -> bytes:
        """The last prediction at full size, in the files that `mmcos predict` writes."""
        kinds = ['map', 'mask', 'overlay', 'cutout'] + ['restored'] * (self._prediction.restored is not None)
        stem, packed = Path(self.name).stem, io.BytesIO()
        with TemporaryDirectory(prefix='mmcos-app-') as folder, ZipFile(packed, 'w') as archive:
            for kind in kinds:
                write_image(
                    Path(folder, picture_name(stem, None if kind == 'map' else kind)), self.picture(kind)
                )
            if self._ran and self._ran[1]:
                write_image(Path(folder, picture_name(stem, 'degraded')), self.photo)
            tabulate([(self.name, self.name, of_photo(self._prediction))], Path(folder))
            Path(folder, 'settings.json').write_text(json.dumps(settings, indent=2), encoding='utf-8')
            for file in sorted(Path(folder).iterdir()):
                archive.write(file, file.name)
        return packed.getvalue()

    def _read(self, reader: Callable[[Path], Pixels]) -> Pixels:
        with TemporaryDirectory(prefix='mmcos-app-') as folder:
            (file := Path(folder, f'upload{Path(self.name).suffix}')).write_bytes(self._data)
            try:
                return reader(file)
            except MmcosError as error:
                raise MmcosError(str(error).replace(str(file), self.name)) from error
