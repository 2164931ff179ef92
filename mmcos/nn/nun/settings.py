"""The sizes and switches of the unfolding. `docs/nun.md` maps the paper's ablations to them."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import nn

from mmcos.errors import MmcosError
from mmcos.nn.scan import mamba_scan, selective_scan
from mmcos.nn.vss import FourWayScan, Scan, convolution_mixer

_SCANS: dict[str, Scan] = {'torch': selective_scan, 'mamba': mamba_scan}
_CHOICES: dict[str, tuple[object, ...]] = {
    'mixer': ('vss', 'cnn'),
    'scan': tuple(_SCANS),
    'prompt_every': ('iteration', 'stage', 'once'),
    'recompute': (False, True, 'auto'),
}


@dataclass(frozen=True)
class Settings:
    stages: int = 4  # K
    iterations: Sequence[int] = (4, 3, 3, 2)  # N, for each stage
    encode_stages: Sequence[int] | None = None  # from 1; the others reuse the last pass. None is all
    vss_width: int = 64
    state_size: int = 1
    mixer: str = 'vss'
    scan: str = 'torch'
    background: bool = True
    background_sees_observed: bool = True  # Y in Eq. 18
    restoration: bool = True  # DeRUN
    restoration_width: int = 32
    guidance: bool = True  # X2 in Eq. 23
    prompt_every: str = 'iteration'
    rebuild: bool = False  # DeRUN starts from foreground plus background, as on clean data (Sec. 5.1)
    tone: bool = False  # the backbone's features set the levels that the first DeRUN starts from
    # Trade a second forward pass for activation memory. 'auto' does so unless a GPU has room.
    recompute: bool | str = False

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in choices:
                raise MmcosError(f'model.{name} is {getattr(self, name)!r}; use one of {choices}.')
        if self.stages < 1 or len(self.iterations) != self.stages or min(self.iterations) < 1:
            raise MmcosError(
                f'model.iterations is {self.iterations}, but model.stages={self.stages} needs one positive '
                f'count for each stage, such as {[3] * max(self.stages, 1)}.'
            )
        chosen = self.encode_stages
        if chosen is not None and (
            isinstance(chosen, int) or min(chosen, default=0) != 1 or max(chosen) > self.stages
        ):
            raise MmcosError(
                f'model.encode_stages is {chosen}; it must hold 1 and no stage past {self.stages}, such as [1].'
            )

    def encodes_at(self, stage: int) -> bool:
        return self.encode_stages is None or stage in self.encode_stages

    def make_mixer(self) -> nn.Module:
        if self.mixer == 'cnn':
            return convolution_mixer(self.vss_width)
        return FourWayScan(self.vss_width, self.state_size, _SCANS[self.scan])
