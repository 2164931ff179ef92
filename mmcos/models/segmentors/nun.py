"""NUN (arXiv 2511.18164) as a segmentor, around any backbone and binary head."""

from collections.abc import Sequence
from dataclasses import fields
from types import MappingProxyType

import torch
from mmseg.registry import MODELS
from torch import Tensor, nn

from mmcos.errors import MmcosError
from mmcos.models.heads import BinaryHead
from mmcos.models.samples import binary_logits
from mmcos.models.segmentors.base import Features, Part, Samples, Segmentor
from mmcos.models.segmentors.nun_objective import Objective
from mmcos.models.supervision import criteria_of, gives_one_map, supervise
from mmcos.nn.interface import Output
from mmcos.nn.layers import resize
from mmcos.nn.nun.blocks import unpack
from mmcos.nn.nun.settings import Settings
from mmcos.nn.nun.unfolding import Unfolded, Unfolding, Wrapped

_DEFAULT: Part = MappingProxyType({})


@MODELS.register_module()
class NUN(Segmentor):
    """It also takes each field of `Settings`. A part that names no `type` gets the default one."""

    def __init__(
        self,
        backbone: Part,
        decode_head: Part,
        prompt: Part = _DEFAULT,
        quality: Part | None = _DEFAULT,
        loss_mask: Part = _DEFAULT,
        loss_restoration: Part = _DEFAULT,
        loss_consistency: Part | None = _DEFAULT,
        loss_background: Part | None = _DEFAULT,
        **kwargs: object,
    ) -> None:
        own = {field.name: kwargs.pop(field.name) for field in fields(Settings) if field.name in kwargs}
        settings = Settings(**own)  # type: ignore[arg-type]
        _refuse_unwrappable(decode_head)
        super().__init__(backbone, decode_head, **{**kwargs, 'shared_norms': True})  # type: ignore[arg-type]
        self.restores = settings.restoration
        levels, channels = self.decode_head.in_index, self.head_channels
        self.levels: Sequence[int] = [levels] if isinstance(levels, int) else levels
        channels = [channels] if isinstance(channels, int) else channels
        scorer = None if quality is None else MODELS.build({'type': 'LearnedQuality', **quality})
        self.unfolding = Unfolding(
            channels, settings, MODELS.build({'type': 'LearnedPrompt', **prompt}), scorer
        )
        consistency = loss_consistency if self.restores else None
        self.objective = Objective(settings.stages, loss_mask, loss_restoration, consistency, loss_background)

    def idle_parts(self, training: bool) -> list[nn.Module]:
        """The objective takes the place of the head's own loss."""
        return criteria_of(self.decode_head) if training else [*super().idle_parts(training), self.objective]

    def unfold(self, images: Tensor, restore: bool = True, second_best_at: Sequence[int] = ()) -> Unfolded:
        """Run Algorithm 1 on images (B,3,H,W), RGB in [0,1]."""
        return self.unfolding(
            images, Wrapped(self.encode, self._outputs, self.levels), restore, second_best_at
        )

    def segment_whole(self, images: Tensor, restore: bool = False, stages: bool = False) -> Output:
        result = self.unfold(images, restore)
        output = Output(result.logits[-1], result.restored.clamp(0, 1) if restore else None)
        if not stages:
            return output
        backgrounds = [unpack(background, images.shape[-2:]).clamp(0, 1) for background in result.backgrounds]
        return output._replace(
            stages=torch.cat(result.logits, 1), backgrounds=torch.cat(backgrounds, 1) if backgrounds else None
        )

    def own_losses(
        self, images: Tensor, labels: Tensor, clean: Tensor, samples: Samples
    ) -> tuple[dict[str, Tensor], Features]:
        result = self.unfold(images, second_best_at=self.objective.consistency_stages())
        return self.objective(result, self.decode_head, labels, clean), result.features

    def mask_loss(self, features: Features, labels: Tensor, samples: Samples) -> Tensor:
        losses_of = supervise(self.decode_head, labels, [self.objective.mask])
        return self.parse_losses(losses_of(self._outputs(features, labels.shape[-2:])))[0]

    def _outputs(self, features: Features, size: Sequence[int]) -> list[Tensor]:
        *coarser, finest = map(binary_logits, self.head_outputs(features))
        return [*coarser, resize(finest, size, self.align_corners)]


def _refuse_unwrappable(head: Part | Sequence[Part]) -> None:
    if isinstance(head, Sequence):
        names = ', '.join(str(part['type']) for part in head)
        raise MmcosError(f'NUN cannot wrap a cascade of heads ({names}). Use one head, such as UPerHead.')
    kind = MODELS.get(head['type']) if isinstance(head['type'], str) else head['type']
    if not isinstance(kind, type):
        raise MmcosError(f'The decode head {head["type"]} is not registered.')
    if not (gives_one_map(kind) or issubclass(kind, BinaryHead)):
        raise MmcosError(
            f'NUN cannot wrap {kind.__name__}: it needs a head that maps features to one logit map, '
            'such as SegformerHead, UPerHead or DRRNetHead.'
        )
    if head.get('num_classes', 2) not in (1, 2):
        raise MmcosError(
            f'NUN cannot wrap {kind.__name__} with {head["num_classes"]} classes. '
            'Set num_classes=2, out_channels=1 and threshold=0.5.'
        )
