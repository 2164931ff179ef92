"""Any plain ViT of timm as a backbone."""

import timm
from mmseg.registry import MODELS
from timm.layers import PatchEmbed
from timm.models import VisionTransformer
from torch import Tensor

from mmcos.errors import MmcosError
from mmcos.models.backbones.published import Renormalise, create, published_weights
from mmcos.nn.vit import CHANNELS, TokenPyramid, add_adapters

_TUNINGS = ('adapters', 'frozen', 'full')
_BEAR_INT8 = ('vit_small_patch14_dinov2', 'vit_base_patch14_dinov2')
_HEADLESS = dict(num_classes=0, global_pool='', fc_norm=False)


@MODELS.register_module()
class VitPyramid(TokenPyramid):
    """Four feature maps from a ViT such as DINOv2, for any head and any input size.

    Args:
        weights: 'hub' for timm's published weights, a local file, or None for a random start.
        tuning: 'adapters' trains low-rank terms beside the frozen ViT, 'frozen' trains none of it, and
            'full' trains all of it.
        rank: of the adapters.
        blank: a checkpoint will fill the ViT at once, so spare the second that a random start takes.
    """

    channels = CHANNELS
    strides = (4, 8, 16, 32)

    def __init__(
        self,
        model_name: str,
        weights: str | None = 'hub',
        tuning: str = 'adapters',
        rank: int = 8,
        blank: bool = False,
    ) -> None:
        if tuning not in _TUNINGS or rank < 1:
            raise MmcosError(f'model.backbone.tuning must be one of {_TUNINGS}, and its rank at least 1.')
        super().__init__(_plain_vit(model_name, blank))
        self.model_name, self.weights = model_name, weights
        self.renormalise = Renormalise(self.vit)
        self.vit.requires_grad_(tuning == 'full')
        if tuning == 'adapters':
            add_adapters(self.vit.blocks, rank, model_name.partition('.')[0] in _BEAR_INT8)

    def init_weights(self) -> None:
        if self.weights is not None:
            # Only the adapters are not in it.
            self.vit.load_state_dict(
                published_weights(self.model_name, self.weights, _HEADLESS), strict=False
            )
            self.weights = None

    def layers_above(self, name: str) -> int:
        """How many of the ViT's blocks come after a parameter, for a layer-wise decay of its rate."""
        if not name.startswith('vit.') or name.startswith('vit.norm.'):
            return 0
        block = int(name.split('.')[2]) if name.startswith('vit.blocks.') else -1
        return len(self.vit.blocks) - 1 - block

    def forward(self, images: Tensor) -> list[Tensor]:
        return super().forward(self.renormalise(images))


def _plain_vit(model_name: str, blank: bool) -> VisionTransformer:
    if timm.models.is_model_in_modules(model_name, ('vision_transformer', 'deit')):
        vit = create(
            model_name, {**_HEADLESS, 'device': 'meta', 'weight_init': 'skip'} if blank else _HEADLESS
        )
        if type(vit) is VisionTransformer and isinstance(vit.patch_embed, PatchEmbed):
            return vit.to_empty(device='cpu') if blank else vit
    raise MmcosError(
        f'{model_name} is not a plain ViT of timm, such as vit_small_patch14_dinov2.lvd142m. '
        'TimmEncoder takes the models that have a feature pyramid.'
    )
