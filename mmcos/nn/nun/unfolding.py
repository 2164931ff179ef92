"""Algorithm 1: the stages of SODUN, each with a DeRUN inside, joined by BUI."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from mmcos.nn.layers import conv3, zeroed
from mmcos.nn.nun.blocks import AREA, pack, thumbnail, unpack
from mmcos.nn.nun.derun import DeRUN
from mmcos.nn.nun.quality import pick, rank
from mmcos.nn.nun.settings import Settings
from mmcos.nn.nun.sodun import BackgroundStep, MaskStep


class Segmenter(NamedTuple):
    """The network that NUN wraps."""

    encode: Callable[[Tensor], Sequence[Tensor]]  # RGB in [0,1] to feature maps
    decode: Callable[[Sequence[Tensor], Sequence[int]], Tensor]  # feature maps to fp32 logits of a size
    levels: Sequence[int]  # the feature maps that `decode` reads, fine to coarse


@dataclass
class Unfolded:
    restored: Tensor  # (B,3,H,W), the last stage's best image, not clamped
    features: Sequence[Tensor] = ()  # of the last encoder pass
    logits: list[Tensor] = field(default_factory=list)  # per stage, (B,1,H,W)
    iterates: list[list[Tensor]] = field(default_factory=list)  # per stage, N packed images
    scores: list[Tensor] = field(default_factory=list)  # per stage, (B,N)
    second_logits: dict[int, Tensor] = field(default_factory=dict)  # by stage, from the second-best image


class Unfolding(nn.Module):
    def __init__(
        self, channels: Sequence[int], settings: Settings, prompt: Any, quality: nn.Module | None
    ) -> None:
        """channels: of the segmenter's levels. Without `quality`, the last iterate is taken as the best."""
        super().__init__()
        self.settings = settings
        stages, width = settings.stages, settings.restoration_width
        restores = settings.restoration
        self.prompt = prompt if restores else None
        self.quality = quality if restores else None
        self.join = zeroed(conv3(6, 3))
        self.masks = nn.ModuleList(
            MaskStep(channels, settings.vss_width, settings.make_mixer) for _ in range(stages)
        )
        # The last stage's background is read by X2 alone.
        backgrounds = stages - (not (restores and settings.guidance)) if settings.background else 0
        self.backgrounds = nn.ModuleList(
            BackgroundStep(width, settings.background_sees_observed) for _ in range(backgrounds)
        )
        self.restorers = nn.ModuleList(
            DeRUN(count, width, prompt.dim, settings.guidance)
            for count in (settings.iterations if restores else ())
        )

    def forward(
        self,
        observed: Tensor,
        segmenter: Segmenter,
        restore: bool = True,
        second_best_at: Collection[int] = (),
    ) -> Unfolded:
        """Unfold a degraded image (B,3,H,W), RGB in [0,1].

        Args:
            restore: False stops at the last mask, which the last restoration cannot change.
            second_best_at: the stages, from 1, whose mask step is redone on the second-best image.
        """
        settings, size, pixels = self.settings, observed.shape[-2:], observed
        result = Unfolded(restored=pixels)
        image = second = observed = pack(pixels)
        background = torch.zeros_like(observed)
        mask = background[:, :AREA]
        prompt = None
        for index in range(settings.stages):
            stage = index + 1
            reused = None if settings.encodes_at(stage) else result.features
            mask_step = partial(
                self._run, self._mask_step, index, segmenter, reused, pixels, mask, background
            )
            logits, result.features = mask_step(image)
            result.logits.append(logits)
            if stage in second_best_at:
                result.second_logits[stage] = mask_step(second)[0]
            if stage == settings.stages and not restore:
                return result
            mask = pack(logits.sigmoid())
            if index < len(self.backgrounds):
                background = self.backgrounds[index](image, mask, background, observed)
            if self.restorers:
                if prompt is None or settings.prompt_every == 'stage':
                    prompt = self._prompter(image, size)
                result.iterates.append(
                    self._run(self.restorers[index], image, mask, background, observed, prompt)
                )
                image, second = self._choose(result, size, with_second=stage + 1 in second_best_at)
        result.restored = unpack(image, size)
        return result

    def _mask_step(
        self,
        index: int,
        segmenter: Segmenter,
        features: Sequence[Tensor] | None,
        pixels: Tensor,
        mask: Tensor,
        background: Tensor,
        image: Tensor,
    ) -> tuple[Tensor, Sequence[Tensor]]:
        size = pixels.shape[-2:]
        if features is None:
            restored = unpack(image, size)
            features = segmenter.encode(restored + self.join(torch.cat([restored, pixels], 1)))
        refined = list(features)
        levels = self.masks[index]([features[level] for level in segmenter.levels], image, mask, background)
        for level, maps in zip(segmenter.levels, levels):
            refined[level] = maps
        return segmenter.decode(refined, size), features

    def _choose(self, result: Unfolded, size: Sequence[int], with_second: bool) -> tuple[Tensor, Tensor]:
        """Each sample's best and second-best iterate of the latest stage (Eq. 24)."""
        iterates = result.iterates[-1]
        if self.quality is None:
            return iterates[-1], iterates[max(len(iterates) - 2, 0)]
        result.scores.append(
            self.quality(torch.stack([_view(self.quality, x.detach(), size) for x in iterates], 1))
        )
        places = rank(result.scores[-1])
        best = pick(iterates, places, 0)
        return best, pick(iterates, places, 1) if with_second else best

    def _prompter(self, image: Tensor, size: Sequence[int]) -> Callable[[Tensor], Tensor]:
        """The function from an iterate to its prompt (Eq. 19). It may keep to the prompt of `image`."""
        encoder: Any = self.prompt
        if self.settings.prompt_every == 'iteration':
            return lambda iterate: encoder(_view(encoder, iterate, size))
        vector = encoder(_view(encoder, image, size))
        return lambda _: vector

    def _run(self, step: Callable[..., Any], *inputs: Any) -> Any:
        if self.settings.recompute and torch.is_grad_enabled():
            return checkpoint(step, *inputs, use_reentrant=False)
        return step(*inputs)


def _view(part: nn.Module, blocks: Tensor, size: Sequence[int]) -> Tensor:
    """A packed image as a prompt encoder or quality scorer takes it."""
    return thumbnail(blocks) if getattr(part, 'reads_thumbnails', False) else unpack(blocks, size)
