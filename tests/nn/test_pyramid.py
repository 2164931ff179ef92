import torch
import torch.nn.functional as F

from mmcos.nn.pyramid import PyramidDecoder


def dice_on_thin_lines(subpixel):
    """After a short training on lines one pixel wide, with features that hold every pixel."""
    torch.manual_seed(0)
    decoder = PyramidDecoder([16, 16], 8, subpixel)
    optimiser = torch.optim.Adam(decoder.parameters(), 1e-2)
    for _ in range(80):
        lines = F.one_hot(torch.randint(32, (8, 1, 1)), 32).expand(-1, -1, 32, -1).float()
        fine = F.pixel_unshuffle(lines, 4)
        logits = F.interpolate(decoder([fine, F.avg_pool2d(fine, 2)])[-1], (32, 32), mode='bilinear')
        optimiser.zero_grad()
        F.binary_cross_entropy_with_logits(logits, lines).backward()
        optimiser.step()
    return 2 * (lines * (logits > 0)).sum() / (lines.sum() + (logits > 0).sum())


def test_the_subpixel_step_places_lines_that_interpolation_cannot():
    assert dice_on_thin_lines(subpixel=True) > 0.95 > 0.7 > dice_on_thin_lines(subpixel=False)
