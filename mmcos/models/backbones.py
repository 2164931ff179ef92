"""Any timm network as a backbone."""

from pathlib import Path
from typing import Any

import timm
import torch
from mmengine.model import BaseModule
from mmseg.registry import MODELS
from torch import Tensor

from mmcos.errors import MmcosError, first_line
from mmcos.nn.norm import freeze_other_norms


@MODELS.register_module()
class TimmEncoder(BaseModule):
    """The last four feature maps of a timm model.

    Unlike mmseg's `TIMMBackbone`, it fetches weights only when training starts, so a checkpoint
    loads with no network.

    Args:
        weights: 'hub' for timm's published weights, a local file, or None for a random start.
        norm_eval: keep BatchNorm statistics frozen in training, as NUN does.
        options: keyword arguments for the timm model, such as `drop_path_rate`.
    """

    def __init__(
        self,
        model_name: str,
        weights: str | None = 'hub',
        norm_eval: bool = False,
        options: dict[str, Any] | None = None,
    ) -> None:
        super().__init__()
        self._is_init: bool = False
        self.model_name = model_name
        self.weights = weights
        self.norm_eval = norm_eval
        self.options = {'features_only': True, 'out_indices': (-4, -3, -2, -1), **(options or {})}
        self.network = timm.create_model(model_name, pretrained=False, **self.options)

    def init_weights(self) -> None:
        if self.weights is not None and not self._is_init:
            try:
                self.network.load_state_dict(self._pretrained(self.weights))
            except Exception as error:
                raise MmcosError(
                    f'Could not load the weights of {self.model_name} from {self.weights!r} '
                    f'({first_line(error)}). Name a local file with --cfg-options model.backbone.weights=FILE.'
                ) from error
        self._is_init = True

    def _pretrained(self, weights: str) -> dict[str, Tensor]:
        def create(**source: Any) -> dict[str, Tensor]:
            with torch.random.fork_rng(devices=[]):
                return timm.create_model(self.model_name, **source, **self.options).state_dict()

        overlay = None if weights == 'hub' else dict(file=str(Path(weights).expanduser()))
        trained, blank = create(pretrained=True, pretrained_cfg_overlay=overlay), create(pretrained=False)
        # timm loads a feature extractor leniently, so look for kernels that kept their random start.
        if missing := [key for key, value in trained.items() if _is_same_random(value, blank[key])]:
            raise ValueError(f'it lacks {len(missing)} kernels, such as {missing[0]}')
        return trained

    def train(self, mode: bool = True) -> 'TimmEncoder':
        super().train(mode)
        if self.norm_eval:
            freeze_other_norms(self)
        return self

    def forward(self, images: Tensor) -> list[Tensor]:
        return self.network(images)


def _is_same_random(value: Tensor, start: Tensor) -> bool:
    return value.ndim > 1 and value.is_floating_point() and bool(value.min() < 0) and value.equal(start)
