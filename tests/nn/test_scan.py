import pytest
import torch
import torch.nn.functional as F

from mmcos.nn.scan import selective_scan
from mmcos.nn.vss import FourWayScan, GatedBlock


def loop_scan(x, delta, decay, b, c):
    state, outputs = 0, []
    for t in range(x.shape[-1]):
        step = delta[..., t, None]
        state = torch.exp(step * decay) * state + step * b[:, :, None, :, t] * x[..., t, None]
        outputs.append((state * c[:, :, None, :, t]).sum(-1))
    return torch.stack(outputs, -1)


def operands(length, dtype=torch.float64):
    torch.manual_seed(length)
    x, b, c = torch.randn(2, 4, 5, length), torch.randn(2, 4, 3, length), torch.randn(2, 4, 3, length)
    return [
        part.to(dtype).requires_grad_() for part in (x, torch.rand_like(x), -3 * torch.rand(4, 5, 3), b, c)
    ]


@pytest.mark.parametrize('length', [1, 2, 3, 4, 7, 16, 33, 121])
def test_scan_and_its_gradients_match_a_plain_loop(length):
    inputs = operands(length)
    ours, expected = selective_scan(*inputs), loop_scan(*inputs)
    torch.testing.assert_close(ours, expected)
    upstream = torch.randn_like(ours)
    torch.testing.assert_close(
        torch.autograd.grad(ours, inputs, upstream), torch.autograd.grad(expected, inputs, upstream)
    )


@pytest.mark.parametrize('dtype', [torch.bfloat16, torch.float16])
@pytest.mark.parametrize('step', [1e-4, 200.0])
def test_scan_stays_finite_in_half_precision(dtype, step):
    x, delta, decay, b, c = operands(484, dtype)
    with torch.autocast('cpu', dtype):
        result = selective_scan(x * 50, delta * step, decay.float(), b, c)
    expected = loop_scan(*(part.double() for part in (x * 50, delta * step, decay, b, c)))
    torch.testing.assert_close(result.double(), expected, rtol=1e-3, atol=1e-4 * expected.abs().max().item())


def test_the_four_directions_are_rows_and_columns_both_ways():
    torch.manual_seed(0)
    mixer, maps = FourWayScan(6, 2), torch.randn(1, 6, 3, 4)
    rows = [(y, x) for y in range(3) for x in range(4)]
    columns = [(y, x) for x in range(4) for y in range(3)]
    expected = mixer.skip * maps
    for way, order in enumerate([rows, columns, rows[::-1], columns[::-1]]):
        state = 0
        for y, x in order:
            token = maps[0, :, y, x]
            low_rank, b, c = (token @ mixer.select[way]).split(mixer.parts)
            delta = F.softplus(low_rank @ mixer.step[way] + mixer.step_bias[way, 0])[:, None]
            state = torch.exp(-delta * mixer.log_decay[way].exp()) * state + delta * token[:, None] * b
            expected[0, :, y, x] += state @ c
    torch.testing.assert_close(mixer(maps), expected)


def test_the_gate_is_not_cancelled_by_the_norm():
    torch.manual_seed(0)
    block = GatedBlock(8, 8, FourWayScan(8, 1))
    torch.nn.init.normal_(block.leave.weight)
    features, gate = torch.randn(1, 8, 4, 4), torch.ones(1, 1, 4, 4)
    assert block(features, 0.1 * gate).abs().mean() < 0.3 * block(features, gate).abs().mean()
