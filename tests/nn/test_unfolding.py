import pytest
import torch
import torch.nn.functional as F

from mmcos.nn.losses import ranking_loss
from mmcos.nn.nun import blocks
from mmcos.nn.nun.derun import GradientStep
from mmcos.nn.nun.quality import LearnedQuality, pick, rank
from mmcos.nn.nun.sodun import background_gradient_step, foreground_share, mask_gradient_step


def test_both_gradient_steps_descend_the_fidelity_term():
    torch.manual_seed(0)
    image, background, mask = torch.rand(2, 3, 5, 6), torch.rand(2, 3, 5, 6), torch.rand(2, 1, 5, 6)
    mask.requires_grad_(), background.requires_grad_()
    fidelity = (image - image * mask - background).square().sum() / 2  # Eq. 2
    by_mask, by_background = torch.autograd.grad(fidelity, (mask, background))
    step = torch.tensor(0.3)
    # The mask's gradient sums over three colours, which Eq. 14 averages.
    torch.testing.assert_close(mask_gradient_step(image, mask, background, step), mask - step * by_mask / 3)
    torch.testing.assert_close(
        background_gradient_step(image, mask, background, step), background - step * by_background
    )


def test_foreground_share_recovers_the_mask_and_is_finite_in_the_dark():
    torch.manual_seed(0)
    image, mask = 0.5 + torch.rand(1, 3, 4, 4) / 2, torch.rand(1, 1, 4, 4)
    torch.testing.assert_close(foreground_share(image, image * (1 - mask)), mask, atol=2e-3, rtol=0)
    assert not foreground_share(0 * image, image).any()


def test_a_restoration_step_follows_its_operators():
    torch.manual_seed(0)
    step = GradientStep(8, 4)
    # D becomes a gain of 0.5 on red alone; its transpose stays the identity.
    step.degrade.modulation[1].bias.data[0] = -0.5
    image, target = torch.rand(2, 1, 3, 8, 8)
    gain = torch.tensor([0.5, 1, 1])[:, None, None]
    result = blocks.unpack(step(blocks.pack(image), blocks.pack(target), torch.randn(1, 4)), (8, 8))
    torch.testing.assert_close(result, image - step.step * (gain * image - target))


@pytest.mark.parametrize('size', [(8, 12), (9, 14)])
def test_packing_is_pixel_unshuffle_and_can_be_undone(size):
    image = torch.rand(2, 3, *size)
    packed = blocks.pack(image)
    assert torch.equal(packed[..., :2, :3], F.pixel_unshuffle(image[..., :8, :12], 4))
    assert torch.equal(blocks.unpack(packed, size), image)
    torch.testing.assert_close(blocks.thumbnail(packed)[..., :2, :3], F.avg_pool2d(image, 4))


def test_each_sample_gets_its_own_best_and_second_best():
    scores = torch.tensor([[0.1, 0.9, 0.5], [0.7, 0.2, 0.3], [0.4, 0.4, 0.4]])
    candidates = [torch.full((3, 1, 1, 1), float(index)) for index in range(3)]
    assert pick(candidates, rank(scores), 0).flatten().tolist() == [1, 0, 2]
    assert pick(candidates, rank(scores), 1).flatten().tolist() == [2, 2, 1]


def test_the_quality_head_learns_to_beat_taking_the_last():
    torch.manual_seed(0)
    head = LearnedQuality()
    optimiser = torch.optim.Adam(head.parameters(), 0.01)
    for _ in range(100):
        # Each candidate is too bright or too dark, so the last is best a third of the time.
        shifts = 0.1 * torch.randn(32, 3)
        scores = head(0.5 + shifts[..., None, None, None] + 0.02 * torch.randn(32, 1, 3, 8, 8))
        optimiser.zero_grad()
        ranking_loss(scores, shifts.square()).backward()
        optimiser.step()
    assert (scores.argmax(1) == shifts.square().argmin(1)).float().mean() > 0.7
