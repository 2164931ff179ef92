"""From a box to the outline of the object in it, with Meta's SAM 2.1."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from safetensors.torch import load_file

from mmcos.errors import require
from mmcos.fetching import SAM, fetch_weights

Box = Sequence[float]  # left, top, right and bottom, in pixels from the photo's corner


@dataclass(frozen=True)
class EncodedPhoto:
    size: tuple[int, int]  # height and width
    features: list[torch.Tensor]  # 16 MB


class BoxOutliner:
    """Encoding a photo takes seconds on a CPU. Each of its boxes then takes a small part of that."""

    def __init__(self, device: str | torch.device = 'cpu') -> None:
        transformers = require('transformers', 'sam')
        self._device, self._prepare = device, transformers.Sam2ImageProcessor()
        self._model = transformers.Sam2Model(transformers.Sam2Config())  # the default is the tiny one
        weights = load_file(fetch_weights(SAM))  # they also hold the parts for video
        self._model.load_state_dict({name: weights[name] for name in self._model.state_dict()})
        self._model.to(device).eval()

    @torch.inference_mode()
    def encode(self, photo: np.ndarray) -> EncodedPhoto:
        """From uint8 RGB, HxWx3."""
        pixels = self._prepare(photo, input_data_format='channels_last', return_tensors='pt').pixel_values
        height, width = photo.shape[:2]
        return EncodedPhoto((height, width), self._model.get_image_embeddings(pixels.to(self._device)))

    @torch.inference_mode()
    def outline(self, photo: EncodedPhoto, box: Box) -> np.ndarray:
        """The object in a box, as a boolean mask of the whole photo. It stays in the box, and may be empty."""
        size = np.array(photo.size[::-1])
        corners = np.sort(np.reshape(box, (2, 2)), axis=0).clip(0, size)
        (left, top), (right, bottom) = np.floor(corners[0]).astype(int), np.ceil(corners[1]).astype(int)
        mask = np.zeros(photo.size, bool)
        if right > left and bottom > top:
            prompt = torch.tensor(corners / size * self._model.config.prompt_encoder_config.image_size)
            found = self._model(
                image_embeddings=photo.features,
                input_boxes=prompt.float().view(1, 1, 4).to(self._device),
                multimask_output=False,
            )
            logits = found.pred_masks[0, 0, 0].cpu().numpy()
            # Only the box is enlarged, as a large photo may have hundreds.
            step = logits.shape[::-1] / size
            inside = cv2.warpAffine(
                logits,
                np.c_[np.diag(step), (np.array([left, top]) + 0.5) * step - 0.5],
                (right - left, bottom - top),
                flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
                borderMode=cv2.BORDER_REPLICATE,
            )
            mask[top:bottom, left:right] = inside > 0
        return mask
