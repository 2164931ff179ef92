"""Which decode heads NUN can wrap."""

from typing import Any

from mmseg.models.decode_heads.cascade_decode_head import BaseCascadeDecodeHead
from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from mmseg.registry import MODELS

from mmcos.errors import MmcosError
from mmcos.models.decode_heads.binary import BinaryHead


def head_levels(head: Any) -> tuple[list[int], list[int]]:
    """The indices and channels of the feature maps that a head's config reads."""
    _refuse_unwrappable(head)
    channels = head['in_channels']
    if isinstance(channels, int):
        return [head.get('in_index', -1)], [channels]
    return list(head.get('in_index', range(len(channels)))), list(channels)


def _refuse_unwrappable(head: Any) -> None:
    if isinstance(head, list | tuple):
        names = ', '.join(str(part['type']) for part in head)
        raise MmcosError(f'NUN cannot wrap a cascade of heads ({names}). Use one head, such as UPerHead.')
    kind = MODELS.get(head['type']) if isinstance(head['type'], str) else head['type']
    if kind is None:
        raise MmcosError(f'The decode head {head["type"]} is not registered.')
    # A head with its own loss or prediction does so because its forward is more than one logit map.
    plain = issubclass(kind, BaseDecodeHead) and all(
        getattr(kind, method) is getattr(BaseDecodeHead, method)
        for method in ('loss', 'loss_by_feat', 'predict', 'predict_by_feat')
    )
    if not (plain or issubclass(kind, BinaryHead)) or issubclass(kind, BaseCascadeDecodeHead):
        raise MmcosError(
            f'NUN cannot wrap {kind.__name__}: it needs a head that maps features to one logit map, '
            'such as SegformerHead, UPerHead or DRRNetHead.'
        )
    if head.get('num_classes', 2) > 2:
        raise MmcosError(
            f'NUN cannot wrap {kind.__name__} with {head["num_classes"]} classes. '
            'Set num_classes=2, out_channels=1 and threshold=0.5.'
        )
