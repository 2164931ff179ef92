import torch
import torch.nn.functional as F

from mmcos.nn.nun.blocks import pack
from mmcos.nn.nun.tone import Tone


def scenes(count):
    """Photos of any brightness, the same in haze of unknown density, and features that know the brightness."""
    brightness = 0.25 + 0.5 * torch.rand(count, 1, 1, 1)
    clean = brightness + 0.15 * F.interpolate(torch.randn(count, 1, 10, 9), (40, 36)).expand(-1, 3, -1, -1)
    hazy = clean * (0.1 + 0.2 * torch.rand(count, 1, 1, 1)) + 0.5 * torch.rand(count, 1, 1, 1)
    features = torch.cat([brightness, 1 - brightness, 0 * brightness, 0 * brightness + 1], 1)
    return pack(clean), pack(hazy), features


def test_tone_learns_the_levels_from_the_features_and_leaves_a_clean_photo_alone():
    torch.manual_seed(0)
    tone = Tone(4)
    optimiser = torch.optim.Adam(tone.parameters(), 3e-3)
    for _ in range(200):
        clean, hazy, features = scenes(8)
        optimiser.zero_grad()
        sum(F.l1_loss(tone(seen, features), clean) for seen in (hazy, clean)).backward()
        optimiser.step()
    clean, hazy, features = scenes(64)
    assert F.l1_loss(tone(clean, features), clean) < 0.01
    assert F.l1_loss(tone(hazy, features), clean) < 0.04
    assert F.l1_loss(tone(hazy, features.flip(0)), clean) > 0.1
