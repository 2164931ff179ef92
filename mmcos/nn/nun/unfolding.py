"""Algorithm 1: the stages of SODUN, each with a DeRUN inside, joined by BUI."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn

from mmcos.nn.interface import Recomputing
from mmcos.nn.layers import conv3, zeroed
from mmcos.nn.nun.blocks import AREA, ThumbnailReader, by_colour, pack, thumbnail, unpack
from mmcos.nn.nun.derun import DeRUN
from mmcos.nn.nun.quality import pick, rank
from mmcos.nn.nun.settings import Settings
from mmcos.nn.nun.sodun import BackgroundStep, MaskStep
from mmcos.nn.nun.tone import Tone


class Wrapped(NamedTuple):
    """The network that NUN wraps."""

    encode: Callable[[Tensor], Sequence[Tensor]]  # RGB in [0,1] to feature maps
    # Feature maps to fp32 logit maps, coarse to fine. The last is the mask's, and has the given size.
    decode: Callable[[Sequence[Tensor], Sequence[int]], list[Tensor]]
    levels: Sequence[int]  # the feature maps that `decode` reads, fine to coarse


class _Stage(NamedTuple):
    """What a mask step starts from, whichever restoration it is given."""

    number: int  # k, from 1
    pixels: Tensor  # Y, (B,3,H,W)
    mask: Tensor  # M[k-1], packed
    background: Tensor  # B[k-1], packed
    features: Sequence[Tensor]  # of the last encoder pass


@dataclass
class Unfolded:
    restored: Tensor  # (B,3,H,W), the last stage's best image, not clamped
    features: Sequence[Tensor] = ()  # of the last encoder pass
    outputs: list[list[Tensor]] = field(default_factory=list)  # per stage, the head's logit maps
    backgrounds: list[Tensor] = field(default_factory=list)  # per stage, packed
    iterates: list[list[Tensor]] = field(default_factory=list)  # per stage, N packed images
    scores: list[Tensor] = field(default_factory=list)  # per stage, (B,N)
    second_logits: dict[int, Tensor] = field(default_factory=dict)  # by stage, from the second-best image

    @property
    def logits(self) -> list[Tensor]:
        """Each stage's mask, (B,1,H,W)."""
        return [outputs[-1] for outputs in self.outputs]


class Unfolding(Recomputing):
    rebuilds: Tensor

    def __init__(
        self, channels: Sequence[int], settings: Settings, prompt: nn.Module, quality: nn.Module | None
    ) -> None:
        """channels: of the wrapped network's levels. Without `quality`, the last iterate is taken as the best."""
        super().__init__()
        self.settings = settings
        self.recompute = bool(settings.recompute)
        self.recompute_if_tight = settings.recompute == 'auto'
        stages, width = settings.stages, settings.restoration_width
        restores = settings.restoration
        # Among the weights, as it decides what they compute. Those saved without it do not rebuild.
        self.register_buffer('rebuilds', torch.tensor(float(settings.rebuild and settings.background)))
        self.register_load_state_dict_pre_hook(_default_to_not_rebuilding)
        self.prompt = prompt if restores else None
        self.quality = quality if restores else None
        self.tone = Tone(channels[-1]) if restores and settings.tone else None
        self.join = zeroed(conv3(6, 3))  # Eq. 16's con(X, Y), back to the encoder's three channels
        self.masks = nn.ModuleList(
            MaskStep(channels, settings.vss_width, settings.make_mixer) for _ in range(stages)
        )
        # The last stage's background is read by X2 alone.
        backgrounds = stages - (not (restores and settings.guidance)) if settings.background else 0
        self.backgrounds = nn.ModuleList(
            BackgroundStep(width, settings.background_sees_observed) for _ in range(backgrounds)
        )
        self.restorers = nn.ModuleList(
            DeRUN(count, width, cast(int, prompt.dim), settings.guidance)
            for count in (settings.iterations if restores else ())
        )

    def forward(
        self,
        pixels: Tensor,
        wrapped: Wrapped,
        restore: bool = True,
        second_best_at: Collection[int] = (),
    ) -> Unfolded:
        """Unfold a degraded image (B,3,H,W), RGB in [0,1].

        Args:
            restore: False stops at the last mask, which the last restoration cannot change.
            second_best_at: the stages, from 1, whose mask step is redone on the second-best image.
        """
        size, result = pixels.shape[-2:], Unfolded(restored=pixels)
        best = second = observed = pack(pixels)  # line 1; (B,48,H/4,W/4)
        background = torch.zeros_like(observed)
        mask, prompt = background[:, :AREA], None
        for k in range(1, self.settings.stages + 1):
            stage = _Stage(k, pixels, mask, background, result.features)
            outputs, result.features = self.recomputed(self._mask_step, wrapped, stage, best)  # lines 3 and 4
            result.outputs.append(outputs)
            if k in second_best_at:
                result.second_logits[k] = self.recomputed(self._mask_step, wrapped, stage, second)[0][-1]
            if k == self.settings.stages and not restore:
                return result
            mask = pack(outputs[-1].sigmoid())
            if k <= len(self.backgrounds):
                background = self.backgrounds[k - 1](best, mask, background, observed)  # lines 5 and 6
                result.backgrounds.append(background)
            if self.prompt is not None:
                foreground = (by_colour(best) * by_colour(mask)).flatten(1, 2)
                start = best + self.rebuilds * (foreground + background - best)
                if prompt is None or self.settings.prompt_every == 'stage':
                    prompt = self._prompter(self.prompt, start, size)
                if k == 1 and self.tone is not None:
                    start = self.tone(start, result.features[wrapped.levels[-1]])
                iterates = self.recomputed(self.restorers[k - 1], start, mask, background, observed, prompt)
                result.iterates.append(iterates)  # lines 7 to 10
                best, second = self._choose(result, size, with_second=k + 1 in second_best_at)  # line 11
        result.restored = unpack(best, size)
        return result

    def _mask_step(
        self, wrapped: Wrapped, stage: _Stage, image: Tensor
    ) -> tuple[list[Tensor], Sequence[Tensor]]:
        size, features = stage.pixels.shape[-2:], stage.features
        if self.settings.encodes_at(stage.number):
            restored = unpack(image, size)
            features = wrapped.encode(restored + self.join(torch.cat([restored, stage.pixels], 1)))
        refined, levels = list(features), [features[level] for level in wrapped.levels]
        levels = self.masks[stage.number - 1](levels, image, stage.mask, stage.background)
        for level, maps in zip(wrapped.levels, levels):
            refined[level] = maps
        return wrapped.decode(refined, size), features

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

    def _prompter(self, encoder: nn.Module, image: Tensor, size: Sequence[int]) -> Callable[[Tensor], Tensor]:
        """The function from an iterate to its prompt (Eq. 19). It may keep to the prompt of `image`."""
        if self.settings.prompt_every == 'iteration':
            return lambda iterate: encoder(_view(encoder, iterate, size))
        vector = encoder(_view(encoder, image, size))
        return lambda _: vector


def _default_to_not_rebuilding(_: nn.Module, weights: dict[str, Tensor], prefix: str, *rest: object) -> None:
    if prefix + 'join.weight' in weights:
        weights.setdefault(prefix + 'rebuilds', torch.zeros(()))


def _view(part: nn.Module, blocks: Tensor, size: Sequence[int]) -> Tensor:
    """A packed image as a prompt encoder or quality scorer takes it."""
    return thumbnail(blocks) if isinstance(part, ThumbnailReader) else unpack(blocks, size)
