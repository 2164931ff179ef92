"""NUN against Algorithm 1 and Eq. 25, written out as plain loops over its parts."""

import pytest
import torch
import torch.nn.functional as F

from mmcos.nn.nun.blocks import pack, unpack
from tests import tiny

LOSSES = ('loss_structure', 'loss_background', 'loss_restoration', 'loss_consistency', 'loss_quality')
STAGES = {'model.stages': 3, 'model.iterations': (3, 3, 2)}


def structure(logits, target):
    weight = 1 + 5 * (F.avg_pool2d(target, 31, 1, 15) - target).abs()
    entropy = F.binary_cross_entropy_with_logits(logits, target, reduction='none')
    overlap = (weight * logits.sigmoid() * target).sum((1, 2, 3))
    union = (weight * (logits.sigmoid() + target)).sum((1, 2, 3)) - overlap
    return (
        (weight * entropy).sum((1, 2, 3)) / weight.sum((1, 2, 3)) + 1 - (overlap + 1) / (union + 1)
    ).mean()


def agreement(logits, target_logits):
    p, t = logits.sigmoid(), target_logits.detach().sigmoid()
    weight = 1 + 5 * (F.avg_pool2d(t, 31, 1, 15) - t).abs()
    divergence = t * (t / p).log() + (1 - t) * ((1 - t) / (1 - p)).log()
    overlap, union = ((weight * x).sum((1, 2, 3)) for x in (p * t, p * p + t * t - p * t))
    return (
        (weight * divergence).sum((1, 2, 3)) / weight.sum((1, 2, 3)) + 1 - (overlap + 1) / (union + 1)
    ).mean()


def algorithm_1(model, observed, rebuild):
    """For each stage: its mask's logits, those from the second-best image, its background, iterates and scores."""
    parts, source, size = model.unfolding, model.data_preprocessor, observed.shape[-2:]

    def mask_step(k, image, mask, background):
        seen = image + parts.join(torch.cat([image, observed], 1))
        features = model.backbone((255 * seen - source.mean) / source.std)
        features = parts.masks[k](features, pack(image), pack(mask), pack(background))
        return F.interpolate(model.decode_head(features), size, mode='bilinear')

    best = second = observed
    mask, background, stages = torch.zeros_like(observed[:, :1]), torch.zeros_like(observed), []
    for k, derun in enumerate(parts.restorers):
        logits, second_logits = (mask_step(k, image, mask, background) for image in (best, second))
        mask = logits.sigmoid()
        background = unpack(parts.backgrounds[k](*map(pack, (best, mask, background, observed))), size)
        start = best * mask + background if rebuild else best
        if k == 0 and parts.tone:
            seen = observed + parts.join(torch.cat([observed, observed], 1))
            scene = model.backbone((255 * seen - source.mean) / source.std)[-1]
            start = unpack(parts.tone(pack(start), scene), size)
        image, iterates = start, []
        for step in derun.steps:
            stepped = step(pack(image), pack(start), parts.prompt(F.avg_pool2d(image, 4)))
            guidance = derun.guide(pack(torch.cat([background, mask, observed], 1)))
            image = unpack(stepped + derun.refine(stepped) + guidance, size)
            iterates.append(image)
        scores = parts.quality(torch.stack([F.avg_pool2d(x.detach(), 4) for x in iterates], 1))
        orders = [sorted(range(len(iterates)), key=lambda n, row=row: -row[n]) for row in scores]
        best, second = (
            torch.stack([iterates[order[place]][sample] for sample, order in enumerate(orders)])
            for place in (0, 1)
        )
        stages.append((logits, second_logits, background, iterates, scores))
    return stages


def equation_25(stages, truth, clean):
    total = dict.fromkeys(LOSSES, 0)
    for k, (logits, second_logits, background, iterates, scores) in enumerate(stages, 1):
        weight = 1 / 2 ** (len(stages) - k)
        total['loss_structure'] += weight * structure(logits, truth)
        total['loss_restoration'] += weight * F.mse_loss(iterates[-1], clean)
        total['loss_background'] += F.l1_loss(background, clean * (1 - truth)) / len(stages)
        if k > 1:
            total['loss_consistency'] += 0.1 * agreement(second_logits, logits) / (len(stages) - 1)
        terms = []
        for sample, row in enumerate(scores):
            errors = [F.mse_loss(iterate[sample], clean[sample]) for iterate in iterates]
            pairs = [(a, b) for a in range(len(row)) for b in range(len(row)) if errors[a] < errors[b]]
            terms += [-F.logsigmoid(row[better] - row[worse]) for better, worse in pairs]
        total['loss_quality'] += sum(terms) / len(terms) / len(stages)
    return total


@pytest.mark.parametrize('name', LOSSES)
@pytest.mark.parametrize(('rebuild', 'tone'), [(False, False), (True, False), (False, True)])
def test_each_loss_and_its_gradient_follow_the_plain_loops(name, rebuild, tone, tmp_path):
    options = {**STAGES, 'model.rebuild': rebuild, 'model.tone': tone}
    model = tiny.perturb(tiny.build(tiny.config(tmp_path, 'nun', options=options).model))
    data = tiny.batch(3)
    observed = torch.stack(data['inputs']).flip(1) / 255
    truth = torch.stack([sample.gt_sem_seg.data for sample in data['data_samples']]).float()
    clean = torch.stack([sample.gt_clean.data for sample in data['data_samples']]) / 255
    ours = model(**model.data_preprocessor(data, training=True), mode='loss')
    plain = equation_25(algorithm_1(model, observed, rebuild), truth, clean)
    assert ours.keys() == plain.keys()
    torch.testing.assert_close(ours[name], plain[name], atol=1e-6, rtol=1e-4)

    def gradient(loss):
        parts = torch.autograd.grad(loss, list(model.parameters()), materialize_grads=True)
        return torch.cat([part.flatten() for part in parts])

    found, expected = gradient(ours[name]), gradient(plain[name])
    assert (found - expected).norm() < 0.01 * expected.norm()
