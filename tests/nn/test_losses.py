import pytest
import torch
import torch.nn.functional as F

from mmcos.nn.losses import boundary_weights, consistency_loss, structure_loss, uncertainty_loss


def example():
    torch.manual_seed(0)
    target = torch.zeros(2, 1, 40, 50)
    target[0, :, 10:30, 5:20] = target[1, :, :8] = 1
    return torch.randn_like(target).requires_grad_(), target


def test_structure_loss_follows_the_formula():
    logits, target = example()
    expected = 0
    for logit, truth in zip(logits, target):
        weight = 1 + 5 * (F.avg_pool2d(truth, 31, 1, 15) - truth).abs()
        p = logit.sigmoid()
        expected += -(weight * (truth * p.log() + (1 - truth) * (1 - p).log())).sum() / weight.sum()
        expected += 1 - ((weight * p * truth).sum() + 1) / ((weight * (p + truth - p * truth)).sum() + 1)
    torch.testing.assert_close(structure_loss(logits, target), expected / 2)


def test_unlabelled_pixels_have_no_effect():
    logits, target = example()
    valid = torch.rand_like(target) < 0.2
    loss = structure_loss(logits, target, boundary_weights(target, valid))
    other = torch.where(valid, target, 1 - target)
    torch.testing.assert_close(loss, structure_loss(logits, other, boundary_weights(other, valid)))
    gradient = torch.autograd.grad(loss, logits)[0]
    assert not gradient[~valid].any() and gradient[valid].all()


@pytest.mark.parametrize('dtype', [torch.bfloat16, torch.float16])
@pytest.mark.parametrize(('logit', 'label', 'valid'), [(6e4, 0, 1), (-6e4, 1, 1), (-6e4, 0, 1), (0, 1, 0)])
def test_losses_stay_finite_at_the_extremes(dtype, logit, label, valid):
    logits = torch.full((1, 1, 352, 352), logit, dtype=dtype, requires_grad=True)
    with torch.autocast('cpu', dtype):
        mask = torch.full(logits.shape, valid)
        target = torch.full(logits.shape, label)
        loss = structure_loss(logits, target, boundary_weights(target, mask)) + uncertainty_loss(logits, mask)
    assert loss.isfinite() and torch.autograd.grad(loss, logits)[0].isfinite().all()


def test_the_consistency_loss_is_least_where_the_masks_agree():
    target = 2 * torch.randn(2, 1, 20, 20, generator=torch.Generator().manual_seed(0))
    logits = target.clone().requires_grad_()
    loss = consistency_loss(logits, target)
    assert loss.abs() < 1e-6 and torch.autograd.grad(loss, logits)[0].abs().max() < 1e-8
    assert all(consistency_loss(other, target) > 1e-4 for other in (target + 0.1, target - 0.1, 1.2 * target))
