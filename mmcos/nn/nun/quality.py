"""BUI's choice among a stage's restorations (Eq. 24), and the learned score behind it."""

import torch
from torch import Tensor, nn

from mmcos.nn.layers import conv3, resize, zeroed
from mmcos.nn.nun.blocks import ThumbnailReader


class LearnedQuality(ThumbnailReader):
    """Scores restorations without a reference, by their distance to its own guess at the clean image.

    It is trained to rank them by their true error. Its guess starts as the last iterate, so until
    it learns better it takes the last.
    """

    def __init__(self, width: int = 16) -> None:
        super().__init__()
        self.features = nn.Sequential(
            conv3(3, width, stride=2),
            nn.ReLU(inplace=True),
            conv3(width, width, stride=2),
            nn.ReLU(inplace=True),
        )
        self.colour = nn.Sequential(nn.Linear(width, width), nn.SiLU(), zeroed(nn.Linear(width, 6)))
        self.local = zeroed(conv3(width, 3))
        self.log_confidence = nn.Parameter(torch.tensor(0.0))

    def forward(self, small: Tensor) -> Tensor:
        """Thumbnails (B,N,3,h,w), RGB in about [0,1] and in the order made, to scores (B,N)."""
        last = small[:, -1]
        features = self.features(4 * last - 2)
        gain, offset = self.colour(features.mean((2, 3))).float()[..., None, None].chunk(2, 1)
        guess = (1 + gain) * last + offset + resize(self.local(features).float(), last.shape[-2:])
        # Squared distances are about a thousandth, and scores are used as logits.
        return -1000 * self.log_confidence.exp() * (small - guess[:, None]).square().mean((2, 3, 4))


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
