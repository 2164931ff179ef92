"""BUI's choice among a stage's restorations (Eq. 24), and the learned score behind it."""

import torch
from torch import Tensor, nn

from mmcos.nn.layers import conv3, zeroed


class LearnedQuality(nn.Module):
    """Scores restorations without a reference. It is trained to rank them by their true error."""

    reads_thumbnails = True

    def __init__(self, width: int = 16) -> None:
        super().__init__()
        self.features = nn.Sequential(
            conv3(6, width, stride=2),
            nn.ReLU(inplace=True),
            conv3(width, width, stride=2),
            nn.ReLU(inplace=True),
        )
        self.score = nn.Sequential(
            nn.Linear(width + 1, width), nn.SiLU(), zeroed(nn.Linear(width, 1, bias=False))
        )

    def forward(self, small: Tensor) -> Tensor:
        """Thumbnails (B,N,3,h,w), RGB in about [0,1] and in the order made, to scores (B,N)."""
        count = small.shape[1]
        # Iterates differ by little, so each is also shown as its magnified difference from the last.
        cues = torch.cat([4 * small - 2, 32 * (small - small[:, -1:])], 2)
        summary = self.features(cues.flatten(0, 1)).mean((2, 3)).unflatten(0, (-1, count))
        steps_left = torch.arange(count - 1, -1, -1, device=summary.device).to(summary.dtype)
        return self.score(torch.cat([summary, steps_left[:, None].expand_as(summary[..., :1])], 2))[
            ..., 0
        ].float()


def rank(scores: Tensor) -> Tensor:
    """Each candidate's place (B,N) by its score (B,N). The best is 0, and the later of two equals wins."""
    order = torch.arange(scores.shape[1], device=scores.device)
    own, other = scores[:, :, None], scores[:, None]
    return ((other > own) | ((other == own) & (order > order[:, None]))).sum(2)


def pick(candidates: list[Tensor], places: Tensor, place: int) -> Tensor:
    """Each sample's own candidate at `place`, from N candidates (B,C,h,w)."""
    chosen = candidates[-1]
    for index, candidate in enumerate(candidates[:-1]):
        chosen = torch.where(places[:, index, None, None, None] == place, candidate, chosen)
    return chosen
