"""From a box that the user drew to the mask of what is in it."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from mmcos.app.server import announced
from mmcos.errors import MmcosError, require
from mmcos.inference import Predictor
from mmcos.inference.second_look import MARGIN
from mmcos.log import logger

if TYPE_CHECKING:
    from mmcos.nn.sam import BoxOutliner, EncodedPhoto


class Boxing:
    """SAM outlines a box. Without it the user's own model does, on a crop."""

    def __init__(self, predictor: Predictor, model: str, device: str | None) -> None:
        self._predictor, self._model, self._device = predictor, model, device
        self._encoded: dict[str, EncodedPhoto] = {}

    def outline(self, key: str, photo: np.ndarray, box: Sequence[float]) -> tuple[np.ndarray, str]:
        """The mask, and the model that drew it. Where none finds anything, it is the whole box, with no model."""
        size = np.array(photo.shape[1::-1])
        corners = np.sort(np.reshape(box, (2, 2)), axis=0).clip(0, size)
        start, end = np.floor(corners[0]).astype(int), np.ceil(corners[1]).astype(int)
        filled = np.zeros(photo.shape[:2], bool)
        filled[start[1] : end[1], start[0] : end[0]] = True
        if not filled.any():
            raise MmcosError('That box holds no part of the photo.')
        if self._sam:
            from mmcos.nn.sam import SAM

            if key not in self._encoded:
                self._encoded = {key: self._sam.encode(photo)}
            mask, model = self._sam.outline(self._encoded[key], box), SAM
        else:
            margin = ((MARGIN - 1) / 2 * (end - start)).astype(int)
            (left, top), (right, bottom) = np.maximum(start - margin, 0), end + margin
            mask, model = filled.copy(), self._model
            mask[top:bottom, left:right] &= self._predictor(photo[top:bottom, left:right]).logits > 0
        return (mask, model) if mask.any() else (filled, '')

    @cached_property
    def _sam(self) -> 'BoxOutliner | None':
        with announced('Loading SAM, which outlines boxes…'):
            try:
                require('transformers', 'sam')  # before torch, which an ONNX model does without
                from mmcos.nn.devices import choose_device
                from mmcos.nn.sam import BoxOutliner

                return BoxOutliner(choose_device(self._device))
            except MmcosError as error:
                logger.warning(f'{self._model} outlines the boxes, in place of SAM. {error}')
                return None
