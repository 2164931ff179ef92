"""Any timm network with a feature pyramid as a backbone."""

from collections.abc import Mapping
from typing import cast

from mmseg.registry import MODELS
from timm.models import FeatureInfo
from torch import Tensor, nn

from mmcos.errors import MmcosError
from mmcos.models.backbones.published import Renormalise, create, published_weights
from mmcos.nn.norm import freeze_other_norms


@MODELS.register_module()
class TimmEncoder(nn.Module):
    """The last four feature maps of a timm model.

    Unlike mmseg's `TIMMBackbone`, it fetches weights only when training starts, so a checkpoint
    loads with no network.

    Args:
        weights: 'hub' for timm's published weights, a local file, or None for a random start.
        norm_eval: keep BatchNorm statistics frozen in training, as NUN does.
        options: keyword arguments for the timm model, such as `drop_path_rate`.
        own_normalisation: convert the input to the mean and deviation that the model's weights expect.
    """

    def __init__(
        self,
        model_name: str,
        weights: str | None = 'hub',
        norm_eval: bool = False,
        options: Mapping[str, object] | None = None,
        own_normalisation: bool = True,
    ) -> None:
        super().__init__()
        self.model_name, self.weights, self.norm_eval = model_name, weights, norm_eval
        self.options = {'features_only': True, 'out_indices': (-4, -3, -2, -1), **(options or {})}
        self.network = create(model_name, self.options)
        self.channels_last = str(getattr(self.network, 'output_fmt', '')).endswith('NHWC')
        if self.channels_last and any(
            getattr(part, 'strict_img_size', False) for part in self.network.modules()
        ):
            # Swin insists on the size that it was built for, unless told otherwise.
            self.options['strict_img_size'] = False
            self.network = create(model_name, self.options)
        levels = cast(FeatureInfo, self.network.feature_info)
        self.channels, self.strides = levels.channels(), levels.reduction()
        self.renormalise = Renormalise(self.network) if own_normalisation else nn.Identity()

    def init_weights(self) -> None:
        if len(self.strides) > 1 and len(set(self.strides)) == 1:
            raise MmcosError(
                f'{self.model_name} gives all its maps at one size. For a plain ViT, use '
                f"model.backbone=dict(type='VitPyramid', model_name={self.model_name!r})."
            )
        if self.weights is not None:
            self.network.load_state_dict(published_weights(self.model_name, self.weights, self.options))
            self.weights = None

    def train(self, mode: bool = True) -> 'TimmEncoder':
        super().train(mode)
        if self.norm_eval:
            freeze_other_norms(self)
        return self

    def forward(self, images: Tensor) -> list[Tensor]:
        levels = self.network(self.renormalise(images))
        return [maps.permute(0, 3, 1, 2) for maps in levels] if self.channels_last else levels
