"""The degradation prompt of Eq. 19, from DA-CLIP's image controller."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torchvision.transforms import InterpolationMode
from torchvision.transforms.functional import center_crop, normalize, resize

from mmcos.errors import MmcosError, require
from mmcos.fetching import fetch_weights, refuse_pointer
from mmcos.nn.nun.priors.frozen import Frozen

REPOSITORY = 'weblzw/daclip-uir-ViT-B-32-irsde'
FILE = 'daclip_ViT-B-32.pt'
SIZE = 224


class DACLIPPrompt(nn.Module):
    """Describe an image's degradation by the projected class token of DA-CLIP's controller, a ViT-B/32.

    Args:
        weights: a local copy of DA-CLIP's checkpoint, or None to fetch it from the Hugging Face hub.
    """

    dim = 512

    def __init__(self, weights: str | None = None) -> None:
        super().__init__()
        open_clip = require('open_clip', 'daclip')
        self.mean, self.std = list(open_clip.OPENAI_DATASET_MEAN), list(open_clip.OPENAI_DATASET_STD)
        # Every weight is about to be replaced, so none is allocated or drawn.
        with torch.device('meta'):
            controller = open_clip.transformer.VisionTransformer(
                image_size=SIZE,
                patch_size=32,
                width=768,
                layers=12,
                heads=12,
                mlp_ratio=4,
                output_dim=self.dim,
            )
        _load(controller, fetch_weights(REPOSITORY, FILE) if weights is None else Path(weights).expanduser())
        self.controller = Frozen(controller)

    @torch.no_grad()
    def forward(self, image: Tensor) -> Tensor:
        """Map (B, 3, H, W) RGB images in [0, 1] to (B, 512) prompts, which are not normalised."""
        with torch.autocast(image.device.type, enabled=False):
            image = resize(image.float().clamp(0, 1), [SIZE], InterpolationMode.BICUBIC, antialias=True)
        # Bicubic weights overshoot, which the 8-bit images that DA-CLIP learned from could not.
        image = center_crop(image, [SIZE, SIZE]).clamp(0, 1)
        return self.controller(normalize(image, self.mean, self.std))


def _load(controller: nn.Module, path: Path) -> None:
    """Fill the controller from a DA-CLIP checkpoint, which must hold exactly its weights."""
    fix = f'Set model.prompt.weights to a copy of {FILE}.'
    if not path.is_file():
        raise MmcosError(f'{path} is not a file. {fix}')
    refuse_pointer(path)
    try:
        checkpoint = torch.load(path, map_location='cpu', weights_only=True)
        found = _controller_weights(checkpoint.get('state_dict', checkpoint))
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise MmcosError(f'{path} is not a checkpoint of plain tensors. {fix}') from error
    try:
        controller.load_state_dict(found, assign=True)
    except RuntimeError as error:
        fault = str(error).splitlines()[1].strip()[:100]
        raise MmcosError(f"{path} does not hold DA-CLIP's ViT-B/32 controller ({fault}). {fix}") from error


def _controller_weights(state: dict[str, Tensor]) -> dict[str, Tensor]:
    """Pick out the controller, under open_clip's names.

    DA-CLIP wraps the controller's transformer to add `zero_modules`. They steer its other image tower and do
    not reach the prompt.
    """
    weights = {}
    for key, value in state.items():
        tower, _, name = key.removeprefix('module.').partition('.')
        if tower == 'visual_control' and not name.startswith('transformer.zero_modules.'):
            weights[name.replace('transformer.transformer.', 'transformer.')] = value.float()
    return weights
