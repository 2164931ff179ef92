import copy

import pytest
import timm
import torch
from torch import nn

from mmcos.nn import int8
from mmcos.nn.fast import FastPath
from mmcos.nn.vit import TokenPyramid, add_adapters
from tests import tiny

pytestmark = pytest.mark.skipif(not int8.cpu_has_int8(), reason='needs oneDNN and AVX2')
INT8 = FastPath('cpu', tuned=True, int8=True)


def errors_by_row(found, exact):
    return (found - exact).norm(dim=-1) / exact.norm(dim=-1)


def pyramid(bears_int8=True):
    torch.manual_seed(0)
    network = TokenPyramid(
        timm.create_model('test_vit3', num_classes=0, global_pool='', fc_norm=False, init_values=1)
    )
    network.vit.requires_grad_(False)
    add_adapters(network.vit.blocks, 4, bears_int8)
    return tiny.perturb(network, 0.1)


def test_one_large_token_rounds_no_other_away_forward_or_backward():
    torch.manual_seed(0)
    exact = nn.Linear(256, 128).requires_grad_(False)
    assert int8.quantise(rounded := copy.deepcopy(exact)) == 1
    tokens, gradient = torch.randn(2, 700, 256), torch.randn(2, 700, 128)  # more than one block
    tokens[0, 0] *= 1000
    gradient[1, 5] *= 1000
    results = []
    for layer in (rounded, exact):
        output = layer(given := tokens.clone().requires_grad_())
        results.append((output.detach(), *torch.autograd.grad(output, given, gradient)))
    for found, expected in zip(*results):
        assert 1e-4 < errors_by_row(found, expected).min() <= errors_by_row(found, expected).max() < 0.03
    assert torch.equal(rounded(torch.zeros(1, 256))[0], exact.bias)
    assert torch.equal(copy.deepcopy(rounded)(tokens), rounded(tokens))  # as `doctor` and EMA do


def test_training_in_8_bits_follows_the_exact_gradient_and_saves_the_exact_weights():
    exact, rounded, images = pyramid(), pyramid(), torch.rand(2, 3, 64, 64)
    INT8.prepare_training(rounded)
    gradients = []
    for network in (exact, rounded):
        network.token_maps(images).square()[:, ::2].mean().backward()
        gradients.append(torch.cat([p.grad.flatten() for p in network.vit.parameters() if p.requires_grad]))
    assert 1e-5 < errors_by_row(*gradients) < 0.05
    assert all(map(torch.equal, exact.state_dict().values(), rounded.state_dict().values()))


@pytest.mark.parametrize('bears', [True, False])
def test_the_fast_path_rounds_only_a_backbone_that_is_known_to_bear_it(bears):
    network, images = pyramid(bears).eval(), torch.rand(1, 3, 64, 64)
    with torch.no_grad():
        exact = network.token_maps(images).flatten()
        for prepare in (INT8.prepare_training, INT8.freeze, INT8.freeze):
            prepare(network)
        error = errors_by_row(network.token_maps(images).flatten(), exact)
    assert 1e-4 < error < 0.03 if bears else error < 1e-5


@pytest.mark.parametrize('bf16', [True, False])
def test_a_cpu_takes_8_bits_only_if_it_lacks_bf16(bf16, monkeypatch):
    monkeypatch.setattr('mmcos.nn.fast.cpu_has_bf16', lambda: bf16)
    assert [FastPath.choose(fast, 'cpu').int8 for fast in (True, False)] == [not bf16, False]
