import pytest
import torch
import torch.nn.functional as F

from mmcos.nn.losses import structure_loss, uncertainty_loss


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
    loss = structure_loss(logits, target, valid)
    torch.testing.assert_close(loss, structure_loss(logits, torch.where(valid, target, 1 - target), valid))
    gradient = torch.autograd.grad(loss, logits)[0]
    assert not gradient[~valid].any() and gradient[valid].all()


@pytest.mark.parametrize('dtype', [torch.bfloat16, torch.float16])
@pytest.mark.parametrize(('logit', 'label', 'valid'), [(6e4, 0, 1), (-6e4, 1, 1), (-6e4, 0, 1), (0, 1, 0)])
def test_losses_stay_finite_at_the_extremes(dtype, logit, label, valid):
    logits = torch.full((1, 1, 352, 352), logit, dtype=dtype, requires_grad=True)
    with torch.autocast('cpu', dtype):
        mask = torch.full(logits.shape, valid)
        loss = structure_loss(logits, torch.full(logits.shape, label), mask) + uncertainty_loss(logits, mask)
    assert loss.isfinite() and torch.autograd.grad(loss, logits)[0].isfinite().all()
