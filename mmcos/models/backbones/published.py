"""What comes with a timm model: its weights, and the normalisation that they expect."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import timm
import torch
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn

from mmcos.errors import MmcosError, first_line
from mmcos.fetching import fetch_weights, refuse_pointer
from mmcos.nn.loading import watch_loading


def create(model_name: str, options: Mapping[str, object]) -> nn.Module:
    return timm.create_model(model_name, **options)  # type: ignore[arg-type]


def published_weights(model_name: str, weights: str, options: Mapping[str, object]) -> dict[str, Tensor]:
    """The state of a timm model, from 'hub' or from a file, which must hold all of its kernels."""
    file = _from_hub(model_name) if weights == 'hub' else Path(weights).expanduser()
    if file:
        refuse_pointer(file)
    overlay = file and dict(file=str(file), custom_load=False)
    try:
        with torch.random.fork_rng(devices=[]), watch_loading() as loaded:
            network = create(model_name, {**options, 'pretrained': True, 'pretrained_cfg_overlay': overlay})
        loaded.refuse_missing(network)
    except Exception as error:
        raise MmcosError(
            f'Could not load the weights of {model_name} from {weights!r} ({first_line(error)}). '
            'Name a local file with --cfg-options model.backbone.weights=FILE.'
        ) from error
    return network.state_dict()


def _from_hub(model_name: str) -> Path | None:
    """None for the few weights that others publish, in formats of their own, which timm then fetches."""
    published = timm.models.get_pretrained_cfg(model_name)
    if published and (published.hf_hub_id or '').startswith('timm/') and not published.hf_hub_filename:
        return fetch_weights(str(published.hf_hub_id))
    return None


class Renormalise(nn.Module):
    """From the preprocessor's normalisation to that of a model's weights. A third of timm's have their own."""

    gain: Tensor
    offset: Tensor

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        published = getattr(network, 'pretrained_cfg', {})
        self.mean = torch.tensor(published.get('mean', IMAGENET_DEFAULT_MEAN))
        self.std = torch.tensor(published.get('std', IMAGENET_DEFAULT_STD))
        self.register_buffer('gain', torch.ones(3, 1, 1), persistent=False)
        self.register_buffer('offset', torch.zeros(3, 1, 1), persistent=False)
        self.expect(IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD)  # as in all of mmseg's configs

    def expect(self, mean: Sequence[float], std: Sequence[float]) -> None:
        """Say how the inputs were normalised, for pixels in [0,1]."""
        self.gain.copy_((torch.tensor(std) / self.std)[:, None, None])
        self.offset.copy_(((torch.tensor(mean) - self.mean) / self.std)[:, None, None])
        self.changes = bool((self.gain - 1).abs().max() + self.offset.abs().max() > 1e-5)

    def forward(self, images: Tensor) -> Tensor:
        return images * self.gain + self.offset if self.changes else images
