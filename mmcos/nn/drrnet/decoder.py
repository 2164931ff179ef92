"""DRRNet's decoder (Fig. 2): two top-down streams, fused and refined from coarse to fine."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmcos.errors import MmcosError
from mmcos.nn.drrnet.context import OmniContext
from mmcos.nn.drrnet.detail import MicroDetail
from mmcos.nn.drrnet.fusion import MacroMicroFusion, Sum
from mmcos.nn.drrnet.layers import Chain, ConvNorm, resize
from mmcos.nn.drrnet.refine import PlainClassifier, ReverseRefinement
from mmcos.nn.drrnet.rough import HEADS, GlobalRoughDecoder
from mmcos.nn.interface import FastPart

LEVELS = 4


class DRRNetDecoder(nn.Module, FastPart):
    """Turn a backbone's four feature maps into five predictions.

    Args:
        in_channels: the widths of the four maps, fine to coarse.
        channels: the decoder's width, a multiple of 8. Every inner width follows it.
        ocm, mdm, mmf, grd, drrm: whether to use each module, or a plain block in its place (Table II).
        ocm_fusion, mdm_fusion, mmf_fusion: 'cat' or 'add' (Tables III to V).
    """

    compiled_whole = True

    def __init__(
        self,
        in_channels: Sequence[int],
        channels: int = 128,
        ocm: bool = True,
        mdm: bool = True,
        mmf: bool = True,
        grd: bool = True,
        drrm: bool = True,
        ocm_fusion: str = 'cat',
        mdm_fusion: str = 'cat',
        mmf_fusion: str = 'cat',
    ) -> None:
        super().__init__()
        _check(in_channels, channels, ocm_fusion=ocm_fusion, mdm_fusion=mdm_fusion, mmf_fusion=mmf_fusion)
        self.in_channels = list(in_channels)
        deepest, *finer = reversed(self.in_channels)
        widths = [deepest, *(width + channels for width in finer)]

        def fusion(uses: int = 1) -> nn.Module:
            return MacroMicroFusion(channels, mmf_fusion, uses) if mmf else Sum()

        def refinement(priors: int, uses: int = 1) -> nn.Module:
            if drrm:
                return ReverseRefinement(channels, priors, uses)
            return PlainClassifier(channels, channels, uses)

        # Both streams are stored deep to shallow, the order in which they run.
        self.context = nn.ModuleList(
            OmniContext(width, channels, ocm_fusion) if ocm else ConvNorm(width, channels) for width in widths
        )
        self.detail = nn.ModuleList(
            MicroDetail(width, channels, mdm_fusion) if mdm else ConvNorm(width, channels) for width in widths
        )
        links = 2 * len(finer)
        self.link = Chain(
            ConvNorm(channels // 4, channels, 1, uses=links), ConvNorm(channels, channels, uses=links)
        )
        self.rough_fusion = fusion()
        self.rough = (GlobalRoughDecoder if grd else PlainClassifier)(deepest + channels, channels)
        self.deep_fusion = fusion()
        self.deep_refinement = refinement(priors=1)
        self.fusion = fusion(uses=len(finer))
        self.refinement = refinement(priors=2, uses=len(finer))

    def forward(self, features: Sequence[Tensor]) -> list[Tensor]:
        """Return five (B, 1, h, w) fp32 logit maps, coarse to fine; the last is the prediction.

        The first two have the size of the coarsest feature map, and the rest those of the other three.

        Args:
            features: four (B, in_channels[i], h, w) maps, fine to coarse, each about half as tall and wide.
        """
        widths = [feature.shape[1] for feature in features]
        if widths != self.in_channels:
            raise MmcosError(
                f'DRRNet was built for four feature maps with in_channels={self.in_channels}, '
                f'but the backbone gives {widths}. Set in_channels to the widths of its four stages.'
            )
        deepest, *finer = (self._adopt(feature) for feature in reversed(features))

        context, detail = self.context[0](deepest), self.detail[0](deepest)
        rough = self.rough(torch.cat([deepest, self.rough_fusion(context, detail)], 1)).float()
        logits = [rough, rough + self.deep_refinement(self.deep_fusion(context, detail), [rough])]

        for level, feature in enumerate(finer):
            context = self.context[level + 1](self._descend(context, feature, 2 * level))
            detail = self.detail[level + 1](self._descend(detail, feature, 2 * level + 1))
            priors = [resize(logits[-1], feature), resize(logits[-2], feature)]
            correction = self.refinement(self.fusion(context, detail, level), priors, level)
            logits.append(priors[0] + priors[1] + correction)
        return logits

    def _descend(self, deeper: Tensor, feature: Tensor, use: int) -> Tensor:
        """Upsample a stream's output, and join it to the next level's backbone features."""
        return torch.cat([feature, resize(self.link(F.pixel_shuffle(deeper, 2), use), feature)], 1)

    def _adopt(self, feature: Tensor) -> Tensor:
        """Convert a backbone's map once, or each of the six convolutions that read it would."""
        device = feature.device.type
        if torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device):
            feature = feature.to(torch.get_autocast_dtype(device))
        if not self.link[-1].get_parameter('conv.weight').is_contiguous():  # The weights are channels-last.
            feature = feature.contiguous(memory_format=torch.channels_last)
        return feature


def _check(in_channels: Sequence[int], channels: int, **fusions: str) -> None:
    if not isinstance(in_channels, Sequence) or len(in_channels) != LEVELS:
        raise MmcosError(
            f'DRRNet needs the widths of four feature maps, such as in_channels=[64, 128, 320, 512]; '
            f'got {in_channels}.'
        )
    if channels <= 0 or channels % HEADS:
        raise MmcosError(
            f"DRRNet's channels must be a multiple of {HEADS}, such as 64 or 128; got {channels}."
        )
    for name, fusion in fusions.items():
        if fusion not in ('cat', 'add'):
            raise MmcosError(f"{name} must be 'cat' or 'add'; got {fusion!r}.")
